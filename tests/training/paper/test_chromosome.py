from fractions import Fraction

import numpy as np
import pytest

from grainsort_training.paper.chromosome import (
    cross,
    decode,
    flip,
    mutate,
    random_bits,
    small_weights,
)
from grainsort_training.search.kernel import scores

ONES = 2**29 - 1


def bits(genes):
    """(networks, weights, 116) booleans, the most significant first."""
    unpacked = genes[..., None] >> np.arange(28, -1, -1, dtype=np.uint32) & 1
    return unpacked.reshape(*genes.shape[:2], -1).astype(bool)


def test_a_chromosome_has_14036_bits_each_with_both_alleles(rng):
    genes = random_bits(100, 6, 15, rng)
    assert genes.shape == (100, 121, 4)
    assert genes.max() <= ONES
    assert (bits(genes).any(axis=0) & ~bits(genes).all(axis=0)).sum() == 14_036
    assert bits(genes).mean() == pytest.approx(0.5, abs=0.002)


def test_116_bits_map_evenly_onto_the_interval_at_double_precision(rng):
    genes = np.concatenate([random_bits(2, 6, 15, rng), small_weights(2, 6, 15, rng)])
    genes[0, :2] = [[0] * 4, [ONES] * 4]
    whole = [int("".join(map(str, row.astype(int))), 2) for row in bits(genes).reshape(-1, 116)]
    exact = [float(-16 + 31 * Fraction(number, 2**116 - 1)) for number in whole]
    assert exact[:2] == [-16, 15]
    assert decode(genes).ravel().tolist() == exact


def test_weights_are_interleaved_by_input_and_biases_wired_to_minus_one(rng):
    weights = decode(small_weights(1, 6, 15, rng))[0]
    inputs = rng.normal(size=(50, 6))
    wired = np.full((50, 1), -1.0)
    hidden = np.tanh(np.hstack([inputs, wired]) @ weights[:105].reshape(7, 15))
    expected = np.hstack([hidden, wired]) @ weights[105:]
    assert scores(weights, inputs) == pytest.approx(expected, abs=1e-3)


def test_first_weights_are_uniform_within_the_root_of_the_fan_in(rng):
    weights = decode(small_weights(2000, 6, 15, rng))
    for layer, limit in [(weights[:, :105], 6**-0.5), (weights[:, 105:], 15**-0.5)]:
        assert np.abs(layer).max() <= limit
        quartiles = np.quantile(layer / limit, [0, 0.25, 0.5, 0.75, 1])
        assert quartiles == pytest.approx([-1, -0.5, 0, 0.5, 1], abs=0.02)


@pytest.fixture(scope="module")
def crossed():
    """The children of 10,000 pairs, in each of which one parent is all zeros and one all ones."""
    genes = np.zeros((20_000, 121, 4), np.uint32)
    genes[1::2] = ONES
    cross(genes, np.random.default_rng(0))
    return genes


def test_a_chromosome_is_crossed_in_1_2_places(crossed):
    places = crossed[0::2].any(axis=2).sum(axis=1)
    uncancelled = 113 / 116
    assert places.mean() / uncancelled == pytest.approx(1.21, abs=0.03)
    assert round(places.mean(), 1) == 1.2


def test_children_share_out_their_parents_bits(crossed):
    assert np.all(crossed[0::2] ^ crossed[1::2] == ONES)


def test_a_crossing_swaps_one_arc_of_a_ring_between_points_two_or_more_bits_apart(crossed):
    arcs = bits(crossed[0::2][crossed[0::2].any(axis=2)][None])[0]
    assert np.all((arcs != np.roll(arcs, 1, axis=1)).sum(axis=1) == 2)
    assert set(arcs.sum(axis=1)) == set(range(2, 115))
    assert arcs.mean(axis=0) == pytest.approx(0.5, abs=0.02)  # A ring has no ends.


def test_mutation_flips_one_bit_in_a_thousand_of_all_116(rng):
    before = random_bits(1000, 6, 15, rng)
    after = before.copy()
    mutate(after, rng)
    flipped = bits(before ^ after)
    assert after.max() <= ONES
    assert flipped.sum(axis=(1, 2)).mean() == pytest.approx(14.036, abs=0.4)
    assert flipped.sum(axis=(1, 2)).var() == pytest.approx(14.0, abs=2)
    assert flipped.sum(axis=(0, 1)).min() > 80


def test_bits_are_counted_from_the_most_significant():
    genes = np.zeros((1, 2, 4), np.uint32)
    flip(genes.reshape(-1), np.array([0, 117]))
    assert decode(genes).tolist() == [[-16 + 31 / 2, -16 + 31 / 4]]
