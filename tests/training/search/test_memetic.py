import numpy as np
import pytest

from grainsort import InputError
from grainsort_training import evolve, simulate
from grainsort_training.search import kernel, operators
from grainsort_training.search.memetic import balanced_rows, shares


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def neurons(weights):
    return weights[:-1].reshape(8, 15)


def test_alignment_undoes_a_permutation_and_sign_flips(rng):
    parent = rng.standard_normal(121, np.float32)
    disguised = neurons(parent)[:, rng.permutation(15)] * rng.choice([-1, 1], 15)
    pair = np.array([parent, np.r_[disguised.ravel(), parent[-1]]], np.float32)
    pair[1] += 0.01 * rng.standard_normal(121)
    operators.align(pair, 15)
    np.testing.assert_allclose(pair[1], parent, atol=0.05)


def test_alignment_never_changes_what_a_network_computes(rng):
    population, inputs = rng.standard_normal((6, 121), np.float32), rng.standard_normal((50, 6))
    before = [kernel.scores(weights, inputs) for weights in population]
    original = population.copy()
    operators.align(population, 15)
    assert not np.array_equal(population, original)
    after = [kernel.scores(weights, inputs) for weights in population]
    np.testing.assert_allclose(after, before, atol=1e-4)


def test_crossover_hands_down_whole_neurons(rng):
    pair = np.array([np.zeros(121), np.ones(121)], np.float32)
    operators.cross(pair, 15, rng)
    assert set(neurons(pair[0]).sum(axis=0)) == {0, 8}
    assert np.all(pair.sum(axis=0) == 1)


@pytest.mark.parametrize(("operator", "changed"), [(operators.mutate, 1), (operators.renew, 4)])
def test_mutations_change_whole_neurons_in_place(rng, operator, changed):
    population = np.ones((5, 121), np.float32)
    operator(population, 15, rng)
    assert [(neurons(each) != 1).any(axis=0).sum() for each in population] == [changed] * 5


def test_the_best_is_never_lost_and_the_search_repeats_exactly():
    grains = simulate(1500, seed=3)
    search, again = (evolve(grains.features, grains.wanted, generations=25) for _ in range(2))
    assert len(search.best_fitness) == 25
    assert np.all(np.diff(search.best_fitness) >= 0)
    assert search.best_fitness[-1] > search.best_fitness[0] / 3
    np.testing.assert_array_equal(search.weights, again.weights)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"wanted": np.ones(100, bool)}, "both wanted and unwanted"),
        ({"wanted": np.arange(100)}, "booleans"),
        ({"features": np.full((100, 6), np.nan)}, "finite"),
        ({"recipe": "best"}, "paper-reference"),
        ({"generations": 0}, "one generation"),
    ],
)
def test_evolve_names_what_is_wrong(change, cause):
    grains = simulate(100)
    with pytest.raises(InputError, match=cause):
        evolve(**{"features": grains.features, "wanted": grains.wanted} | change)


def test_a_scarce_species_counts_as_much_as_a_common_one(rng):
    codes = np.repeat([0, 1, 2], [500, 2000, 100])
    np.testing.assert_allclose(np.bincount(codes, shares(codes == 0, codes)), [1, 0.5, 0.5])
    assert np.bincount(codes[balanced_rows(codes, 900, rng)]).tolist() == [400, 400, 100]
