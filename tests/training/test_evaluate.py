import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from grainsort import Sorter
from grainsort_models import SIMULATED_WHEAT
from grainsort_training import simulate
from grainsort_training.results.figures import Rate, percent
from grainsort_training.simulator import FEATURES


def frame(count, seed):
    grains = simulate(count, seed)
    return pd.DataFrame(grains.features, columns=FEATURES).assign(species=grains.labels)


@pytest.fixture
def table():
    return frame(8000, seed=8)


@pytest.fixture
def evaluate(run):
    def evaluate(table, *options, status=0):
        table.to_csv("t.csv", index=False)
        return json.loads(
            run("evaluate", SIMULATED_WHEAT, "t.csv", "--json", *options, status=status).stdout
        )

    return evaluate


def test_figures_are_the_sorters_own(evaluate, table):
    result = evaluate(table)
    accepted = table.assign(accepted=Sorter.load(SIMULATED_WHEAT).classify(table).accepted)
    counts = accepted.groupby("species").accepted.sum().to_dict()
    assert {name: each["accepted_count"] for name, each in result["species"].items()} == counts
    assert result["wanted_kept"] == counts.pop("wheat") / 2000
    assert result["unwanted_rejected"] == (6000 - sum(counts.values())) / 6000
    assert (result["criteria_met"], result["basis"]) == (True, "independent")


@pytest.mark.parametrize(("hits", "count"), [(0, 10), (10, 10), (1, 1), (297, 300), (7, 100_000)])
def test_intervals_are_exact(hits, count):
    expected = binomtest(hits, count).proportion_ci(method="exact")
    np.testing.assert_allclose(Rate(hits, count).interval(), expected, atol=1e-9)


def test_a_near_miss_is_never_rounded_up_to_the_criterion():
    assert [percent(x) for x in (0.98999, 0.99, 0.999999)] == ["98.99%", "99.00%", "99.99%"]


def test_other_units_miss_the_criteria_and_are_named(evaluate, table):
    result = evaluate(table.assign(length_mm=table.length_mm * 10), status=1)
    assert "far outside what the model was trained on, in length_mm." in result["notes"][0]


def test_training_rows_are_recognised(evaluate, table):
    result = evaluate(pd.concat([table, frame(20_000, seed=1).head(400)]))
    assert result["basis"] == "not independent"
    found = re.search(r"trained on at least (\d+) of these rows", result["notes"][0])
    assert 130 < int(found[1]) < 200  # The file holds 8,192 of its 20,000 rows.


def test_a_missing_value_is_an_invalid_grain(evaluate, table):
    table.loc[:9, "width_mm"] = np.nan
    assert evaluate(table)["invalid_count"] == 10


def test_invalid_grains_cannot_carry_the_verdict_and_an_untested_species_is_named(evaluate, table):
    table.loc[table.species != "wheat", "width_mm"] = np.nan
    notes = " ".join(evaluate(table, status=1)["notes"])
    assert "no valid grain of it: barley, oats, rye" in notes


def test_copies_are_pointed_out(evaluate, table):
    assert "4,000 of the first 12,000" in evaluate(pd.concat([table, table[:4000]]))["notes"][0]


def test_a_table_without_unwanted_grains_gets_no_verdict(run, table):
    table[table.species == "wheat"].to_csv("t.csv", index=False)
    assert "unwanted grains too" in run("evaluate", SIMULATED_WHEAT, "t.csv", status=2).stderr


def test_the_report_is_self_contained_and_names_stay_text(run, table):
    name = "<script>[bold]$x$"
    table.head(1400).replace("rye", name).to_csv("t.csv", index=False)
    assert name in run("train", "t.csv", "--out", "m.onnx", "--report", "r.html").stdout
    html = Path("r.html").read_text(encoding="utf-8")
    assert "<script" not in html
    assert "&lt;script&gt;[bold]$x$" in html
    assert html.count('src="data:image/svg+xml') == html.count("src=") == 3
    assert html.index("Criteria") < html.index("<img") < html.index(Sorter.load("m.onnx").sha256)


def test_evaluate_reports_too(evaluate, table):
    kept = percent(evaluate(table, "--report", "r.html")["wanted_kept"])
    assert f"{kept} of wheat kept" in Path("r.html").read_text(encoding="utf-8")
