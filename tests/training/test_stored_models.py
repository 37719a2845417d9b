"""A model file of each released format, with what it gave then. Never regenerate these."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from grainsort import Sorter

STORED = Path(__file__).parents[1] / "fixtures" / "model-v1.onnx"
GRAINS = STORED.with_suffix(".csv")  # Simulated. The first ten were trained on.


def test_format_1_sorts_as_it_did():
    expected = pd.read_csv(GRAINS)
    verdicts = Sorter.load(STORED).classify(expected)
    np.testing.assert_array_equal(verdicts.accepted, expected.expected_accept)
    np.testing.assert_allclose(verdicts.scores, expected.expected_score, atol=1e-3)


def test_format_1_still_knows_its_promise_and_training_rows(run):
    card = Sorter.load(STORED).card
    assert [(each.name, each.count) for each in card.species if each.promised] == [
        ("barley", 500),
        ("oats", 500),
        ("rye", 500),
    ]
    result = json.loads(run("evaluate", STORED, GRAINS, "--json", "--report", "r.html").stdout)
    assert "trained on 10 of these rows" in result["notes"][0]
    assert (result["wanted_kept"], result["unwanted_rejected"]) == (0.9, 1)
