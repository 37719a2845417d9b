import csv
import io
import json

import pytest

from grainsort import Terms
from grainsort_training import simulate


@pytest.fixture
def lot(cli, server):
    def run(*arguments, status=0):
        done = cli("lot", *arguments, "--server", server.address)
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return done.stderr if status else done.stdout

    return run


@pytest.fixture
def dirty():
    return simulate(60_000, 3, {"wheat": 0.7, "rye": 0.3}).features


def test_a_lot_is_opened_shown_and_closed(lot, client, lot_id, dirty):
    opened = lot(
        "open", lot_id, "--limit", "1/kg", "--expect", "rye", "--note", "north\x1b[2J field"
    )
    assert "No purity yet" in opened
    accepted = client.classify(dirty, lot_id).accepted.sum()

    shown = lot("show", lot_id)
    for words in "Fails the limit", "barley, oats and rye", "40 g (assumed)", "stricter", "Prior":
        assert words in shown
    assert "north\\x1b[2J field" in shown
    figures = json.loads(lot("close", lot_id, "--json"))
    assert (figures["grain_count"], figures["accepted_count"]) == (60_000, accepted)
    assert (figures["state"], figures["alarms"]) == ("closed", [])
    assert figures["purity"].keys() == {"estimate", "low", "high"}


def test_an_alarm_withholds_purity_but_not_counts(lot, client, lot_id, dirty):
    client.classify(dirty * [1, 0, 1, 1, 1, 1], lot_id)
    assert "width_mm is stuck at 0" in lot("show", lot_id)
    figures = json.loads(lot("show", lot_id, "--json"))
    assert (figures["purity"], figures["grain_count"]) == (None, 60_000)
    assert figures["alarms"][0]["features"] == ["width_mm"]


def test_a_lot_that_cannot_be_graded_says_so_when_it_opens(lot, lot_id):
    assert "does not cover vetch" in lot("open", lot_id, "--limit", "basic", "--expect", "vetch")


def test_refusals_change_nothing(lot, client, lot_id, tmp_path):
    assert "3/kg" in lot("open", lot_id, "--limit", "seven", status=2)
    assert "no lot" in lot("show", lot_id, status=2)
    client.open_lot(lot_id)
    assert "no folder" in lot("close", lot_id, "--report", tmp_path / "absent" / "a.html", status=2)
    assert client.lot(lot_id).state == "open"


def test_users_text_stays_text_in_the_list_and_the_report(
    lot, client, markup, dirty, page, tmp_path
):
    client.open_lot(markup, note=f"{markup}\nhvede, rúg", terms=Terms(limit="basic"))
    client.classify(dirty, markup)
    figures = client.lot(markup)

    assert markup in lot("list", "--last", "1")
    assert json.loads(lot("list", "--last", "1", "--json"))["lots"][0]["id"] == markup
    lot("list", "--last", "1", "--csv", tmp_path / "lots.csv")
    [row] = csv.DictReader(io.StringIO((tmp_path / "lots.csv").read_text("utf-8-sig")))
    assert (row["id"], row["note"]) == (f"'{markup}", f"'{figures.note}")
    assert (float(row["purity_low"]), row["covers"]) == (figures.purity.low, "barley, oats, rye")

    assert markup in lot("show", markup, "--report", tmp_path / "lot.html")
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto((tmp_path / "lot.html").as_uri())
    assert page.title() == f"Lot {markup}"
    assert page.locator("#hit").count() == 0
    assert figures.model_sha256 in page.inner_text("body")
    assert page.locator("img.plot").evaluate("image => image.naturalWidth") > 0
    assert asked == [page.url]
