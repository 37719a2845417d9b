import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from grainsort import GrainsortError, Terms
from grainsort.lots.tally import Tally
from grainsort.model.card import Card
from grainsort.purity.estimate import assess

QUICK = settings(max_examples=40, derandomize=True, deadline=None, database=None)


@pytest.fixture(scope="module")
def run(feed):
    grains = feed(25_000, rye=0.1).features
    grains[::300, 3] = np.nan
    return grains


@settings(QUICK, max_examples=15)
@given(cuts=st.lists(st.integers(0, 25_000) | st.sampled_from([576, 1152, 23_616]), max_size=20))
def test_batching_and_restarts_change_no_figure(sorter, assessed, run, cuts):
    stored = b""
    for batch in np.split(run, sorted(cuts)):
        tally = Tally(sorter.card, stored)
        tally.add(batch, sorter.classify(batch))
        if len(batch) % 2:
            tally.digest()
        stored = tally.to_bytes()
    tally, verdicts = Tally(sorter.card, stored), sorter.classify(run)
    assert (tally.accepted_count, tally.invalid_count) == (verdicts.accepted.sum(), 84)
    assert tally.rejected_count == (~verdicts.accepted & ~verdicts.invalid).sum()
    assert assess(sorter.card, tally.evidence(), Terms(limit="basic")) == assessed(
        run, limit="basic"
    )


def test_the_stored_size_and_the_history_are_bounded(sorter, run):
    tally, faulty = Tally(sorter.card), run * np.float32(2)
    batches = [(grains, sorter.classify(grains)) for grains in (run, faulty)]
    for turn in range(200):
        tally.add(*batches[turn % 2])
        assert len(tally.to_bytes()) < 12_000
        assert len(tally.evidence().marks) <= 32
    stretches = np.diff(tally.evidence().marks[1:-1, 0])
    assert len(stretches) >= 13
    assert len(set(stretches)) == 1


@pytest.mark.filterwarnings("error")
@QUICK
@given(odd=arrays(np.float32, (3, 6)), every=st.sampled_from([1, 2, 50]))
def test_any_values_give_figures_that_json_can_hold(assessed, run, odd, every):
    grains = run[:2000].copy()
    grains[::every] = np.resize(odd, grains[::every].shape)
    found = assessed(grains, limit="basic", closed=True)
    assert msgspec.json.decode(msgspec.json.encode(found), type=type(found)) == found


def test_damaged_counts_get_a_message(sorter):
    with pytest.raises(GrainsortError, match="damaged"):
        Tally(sorter.card, Tally(sorter.card).to_bytes()[:-9])


@pytest.mark.filterwarnings("error")
@settings(QUICK, max_examples=150)
@given(data=st.data())
def test_an_altered_reference_is_refused_or_does_no_harm(sorter, assessed, run, data):
    card = msgspec.json.decode(msgspec.json.encode(sorter.card))
    parent, key = card, "reference"
    while isinstance(node := parent[key], dict | list):
        keys = list(node) if isinstance(node, dict) else range(len(node))
        parent, key = node, data.draw(st.sampled_from(keys))
        if not data.draw(st.integers(0, 5)):
            break
    parent[key] = data.draw(
        st.sampled_from([0, 1, -1, 47, 2**40, 1e40, -1e40, 1e300, None, [], [1]])
    )
    try:
        altered = msgspec.json.decode(msgspec.json.encode(card), type=Card)
    except msgspec.ValidationError:
        return
    found = assessed(run[:2000], card=altered, limit="basic", closed=True)
    assert msgspec.json.decode(msgspec.json.encode(found), type=type(found)) == found
