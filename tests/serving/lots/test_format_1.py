"""A state folder of format 1, as a killed server left it. Every later release must read it.

Its grains are simulated. The last batch of the lot "open" is in the journal alone. Never remake it.
"""

import json
import shutil
from pathlib import Path

import grpc
import msgspec
import pytest

from grainsort import Client
from grainsort.lots.archive import Archive
from grainsort.v1.sorter_pb2 import ClassifyRequest
from grainsort.v1.sorter_pb2_grpc import SorterServiceStub

FOLDER = Path(__file__).resolve().parents[2] / "fixtures" / "lots-format-1"
EXPECTED = {lot["id"]: lot for lot in json.loads(FOLDER.with_suffix(".json").read_bytes())}
EXACT = ["state", "note", "terms", "model_sha256", "opened_at", "updated_at", "covers"]
COUNTS = ["grain_count", "accepted_count", "rejected_count", "invalid_count"]


@pytest.fixture(autouse=True)
def stored(state):
    shutil.copytree(FOLDER, state)


def plain(lot):
    return json.loads(msgspec.json.encode(lot))


def test_a_closed_lot_gives_the_very_figures_that_were_signed_off(state):
    assert plain(Archive(state).lot("closed")).items() >= EXPECTED["closed"].items()


@pytest.mark.parametrize("lot_id", sorted(EXPECTED.keys() - {"closed"}))
def test_an_open_lot_gives_its_counts_alarms_and_estimates(lot_id, state):
    lot, expected = plain(Archive(state).lot(lot_id)), EXPECTED[lot_id]
    for field in *EXACT, *COUNTS:
        assert lot[field] == expected[field]
    for field in "kind", "features", "grain_count":
        assert [one[field] for one in lot["alarms"]] == [one[field] for one in expected["alarms"]]
    for field in "seeds_per_500g", "contamination":
        # These come from seeded draws, whose values NumPy may change between its releases.
        assert lot[field] == (expected[field] and pytest.approx(expected[field], rel=0.3))


def test_a_server_carries_on_where_the_last_stopped(serve, grains):
    address, before = serve().address, EXPECTED["open"]
    with Client(address) as client, grpc.insecure_channel(address) as channel:
        repeat = ClassifyRequest(lot_id="open", sender=7, sequence=1)
        assert SorterServiceStub(channel).Classify(repeat).already_counted
        client.classify(grains, "open")
        lot = client.close_lot("open")
        assert [one.id for one in client.lots()] == list(EXPECTED)
    assert lot.grain_count == before["grain_count"] + len(grains)
    assert lot.model_sha256 == before["model_sha256"]
