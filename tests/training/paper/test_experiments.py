from dataclasses import replace

import numpy as np
import pytest

from grainsort_training import evolve, simulate
from grainsort_training.paper.experiments import GENETIC, RECIPES
from grainsort_training.paper.scale import rescaled
from grainsort_training.paper.sets import LARGEST, MOSTLY_UNWANTED, in_proportion, sizes_of
from grainsort_training.search.kernel import scores


def test_each_experiment_has_the_papers_sets_and_conditions():
    found = {
        name: (*each.sizes, each.generations, each.method.penalties, each.method.climb_above)
        for name, each in GENETIC.items()
    }
    assert found == {
        "paper-reference": (1000, 990, 120, False, None),
        "paper-penalty": (1000, 990, 120, True, None),
        "paper-composition": (128, 1854, 120, False, None),
        "paper-quadratic": (1000, 990, 120, True, None),
        "paper-hillclimb": (1000, 990, 120, True, 0.991),
        "paper-uniform-init": (1000, 990, 120, True, None),
        "paper-combined": (1344, 4050, 200, True, 0.993),
    }


def test_a_small_table_shrinks_a_training_set_in_proportion():
    wanted, rows = np.arange(3000) < 336, np.arange(3000)
    assert sizes_of(wanted[in_proportion(MOSTLY_UNWANTED, rows, wanted)]) == (128, 1854)
    assert sizes_of(wanted[in_proportion(LARGEST, rows, wanted)]) == (336, 1012)


@pytest.mark.parametrize("name", RECIPES)
def test_evolve_uses_every_row_and_generation_and_repeats_itself(name):
    made = simulate(2500, seed=3)
    one, again, other = (evolve(made.features, made.wanted, name, 15, seed) for seed in (0, 0, 1))
    assert one.weights.shape == (121,)
    assert one.best_fitness.shape == one.mean_fitness.shape == (15,)
    assert one.best_fitness[-1] > one.best_fitness[0] or name == "backprop"
    assert one.best_fitness.max() > 2100 or name == "paper-quadratic"
    assert np.array_equal(one.weights, again.weights)
    assert not np.array_equal(one.weights, other.weights)


@pytest.mark.parametrize("name", ["paper-uniform-init", "backprop"])
def test_a_fitted_network_takes_any_shape_and_has_its_zero_at_99_rejected(name, task, rng):
    task = replace(task, inputs=task.inputs[:, :4], hidden=7)
    weights = replace(RECIPES[name], generations=120).fit(task, rng).weights
    accepted = scores(weights, task.inputs) > 1e-4
    assert len(weights) == 43
    assert accepted[~task.wanted].mean() == pytest.approx(0.01, abs=0.001)
    assert accepted[task.wanted].mean() > 0.1


def test_rescaling_undoes_any_stretch_of_the_output(task, rng):
    weights = replace(RECIPES["paper-reference"], generations=20).fit(task, rng).weights
    stretched = weights.copy()
    stretched[105:] *= 40
    stretched[-1] += 3
    assert rescaled(stretched, task) == pytest.approx(weights, rel=0.01, abs=0.01)
