import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from grainsort import Sorter
from grainsort_training import simulate
from grainsort_training.simulator import FEATURES


def frame(count, seed=0, **mix):
    grains = simulate(count, seed, mix or None)
    table = pd.DataFrame(grains.features, columns=FEATURES).assign(species=grains.labels)
    return table.sort_values("species", kind="stable", ignore_index=True)


@pytest.fixture
def train(run):
    def train(table, *options):
        table.to_csv("t.csv", index=False)
        return json.loads(run("train", "t.csv", "--out", "m.onnx", "--json", *options).stdout)

    return train


def test_the_promise_holds_on_unseen_simulated_grains(model_path):
    unseen = simulate(200_000, seed=9)
    accepted = Sorter.load(model_path).classify(unseen.features).accepted
    shares = dict(zip(unseen.species, np.bincount(unseen.codes, accepted) / 50_000, strict=True))
    assert shares.pop("wheat") >= 0.8
    assert max(shares.values()) <= 0.01


def test_one_thread_or_two_and_any_row_order_give_the_same_file(cli, tmp_path):
    table = frame(1300).assign(noise=np.random.default_rng(0).normal(size=1300))
    for threads in (1, 2):
        table.sample(frac=1, random_state=threads).to_csv(tmp_path / "t.csv", index=False)
        names = ("NUMBA_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS")
        environment = os.environ | dict.fromkeys(names, str(threads))
        cli("train", "t.csv", "--out", f"{threads}.onnx", cwd=tmp_path, env=environment)
    assert (tmp_path / "1.onnx").read_bytes() == (tmp_path / "2.onnx").read_bytes()


def test_a_counter_and_a_label_code_are_never_chosen(train):
    table = frame(1300)
    table = table.assign(a=table.index, b=pd.factorize(table.species)[0])
    table.loc[:6, "width_mm"] = np.nan
    result = train(table.drop(columns="area_mm2"))
    assert "7 training rows with a missing value" in result["notes"][0]
    assert result["feature_names"] == [name for name in FEATURES if name != "area_mm2"]
    assert "fewer than six" in " ".join(result["notes"])


def test_named_features_keep_their_order_and_any_width_works(train):
    names = ["tip_width_mm", "length_mm", "width_mm"]
    result = train(frame(1300), "--features", ",".join(names), "--hidden", 4)
    assert Sorter.load("m.onnx").card.provenance.layers == [3, 4, 1]
    assert result["feature_names"] == names


def test_a_scarce_species_gets_no_promise_and_none_of_it_passes(train):
    result = train(frame(1300, wheat=500, barley=720, rye=80))
    assert result["promised_species"] == ["barley"]
    assert result["species"]["rye"]["accepted_count"] == 0
    assert "rye: it has 80 grains and needs 299. Up to 3.7%" in result["caveats"][1]


def test_debris_sets_no_threshold_and_the_summary_says_what_costs_the_wheat(train):
    table = pd.concat([frame(1300), frame(60, seed=5, wheat=1).assign(species="broken")])
    strict, lenient = train(table), train(table, "--debris", "Broken")
    assert not strict["criteria_met"]
    for advice in ("broken sets the threshold", "--guarantee pooled", "More samples", "--debris"):
        assert advice in " ".join(strict["notes"])
    assert lenient["wanted_kept"] > strict["wanted_kept"] + 0.3
    assert lenient["species"]["broken"]["role"] == "debris"
    assert lenient["unwanted_count"] == strict["unwanted_count"] - 60


def test_copies_do_not_count_towards_the_promise(run):
    pd.concat([frame(300)] * 5).to_csv("t.csv", index=False)
    refusal = run("train", "t.csv", "--out", "m.onnx", status=2).stderr
    assert "has 225 different ones" in refusal
    assert "--rejection 0.98 --guarantee pooled" in refusal
    run("train", "t.csv", "--out", "m.onnx", "--features", "length_mm,width_mm", status=2)
    run("train", "t.csv", "--out", "m.onnx", "--rejection", 0.98, "--guarantee", "pooled")


def test_a_calibration_table_sets_the_threshold_on_the_exported_network(train):
    calibration = frame(4000, seed=6)
    calibration.to_csv("c.csv", index=False)
    frame(2000, seed=7).to_csv("v.csv", index=False)
    result = train(frame(600), "--calibration", "c.csv", "--validation", "v.csv")
    accepted = Sorter.load("m.onnx").classify(calibration).accepted
    assert accepted[calibration.species == "rye"].sum() in (3, 4)  # The rule allows 4 of 1,000.
    assert (result["basis"], result["training"]["basis"]) == ("independent", "calibration table")


def test_a_few_calibration_grains_of_a_species_do_not_lower_its_guard(train):
    frame(523, seed=6, wheat=200, oats=320, rye=3).to_csv("c.csv", index=False)
    result = train(frame(1100, wheat=4, rye=4, oats=3), "--calibration", "c.csv")
    assert result["promised_species"] == ["oats"]
    assert Sorter.load("m.onnx").classify(frame(20_000, 9, rye=1)).accepted.mean() < 0.01


def test_groups_are_counted_and_the_worst_is_named(train):
    table = frame(2400)
    result = train(
        table.assign(scan=table.species + (table.index % 6).astype(str)), "--group", "scan"
    )
    assert "24 groups, 18 with unwanted grains. The worst, " in " ".join(result["notes"])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--out", "t.csv"], "overwrite"),
        (["--out", "absent/m.onnx"], "no folder"),
        (["--out", "m.onnx", "--report", "m.onnx"], "overwrite"),
        (["--out", "m.onnx", "--rejection", "99"], "fraction"),
        (["--out", "m.onnx", "--recipe", "best"], "paper-reference"),
        (["--out", "m.onnx", "--debris", "wheat"], "both wanted and debris"),
    ],
)
def test_bad_options_are_refused_and_nothing_is_written(run, options, cause):
    frame(1300).to_csv("t.csv", index=False)
    assert cause in run("train", "t.csv", *options, status=2).stderr
    assert [path.name for path in Path().iterdir()] == ["t.csv"]


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_leaves_an_earlier_model_untouched(training_table, tmp_path):
    (tmp_path / "m.onnx").write_bytes(b"earlier")
    command = [sys.executable, "-m", "grainsort", "train", training_table, "--out", "m.onnx"]
    with subprocess.Popen(
        [*command, "--report", "r.html"],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        next(line for line in process.stderr if "Evolving" in line)
        process.send_signal(signal.SIGINT)
        # Rich repeats a line that it was interrupted in.
        assert process.stderr.read().replace("Evolving networks...", "").strip() == "Interrupted."
    assert process.returncode == 130
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"m.onnx": b"earlier"}
