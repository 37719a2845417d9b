import numpy as np
from scipy.stats import multivariate_normal

from grainsort_training import simulate
from grainsort_training.simulator import POWERS, SPREAD, VARIETIES


def test_the_best_possible_classifier_keeps_90_to_95_percent():
    grains = simulate(200_000, seed=0)
    traits = np.linalg.solve(POWERS, np.log(grains.features.T)).T
    density = {
        name: np.mean([multivariate_normal(mean, SPREAD).pdf(traits) for mean in np.log(means)], 0)
        for name, means in VARIETIES.items()
    }
    odds = density.pop("wheat") / sum(density.values())
    kept = np.mean(odds[grains.wanted] > np.quantile(odds[~grains.wanted], 0.99))
    assert 0.94 < kept < 0.955


def test_sizes_are_near_the_published_means():
    grains = simulate(8000, seed=0)
    for name, size in {"wheat": (7.1, 3.3), "barley": (8.9, 3.3)}.items():
        np.testing.assert_allclose(grains.features[grains.labels == name, :2].mean(0), size, 0.02)


def test_a_mix_is_met_exactly():
    assert np.bincount(simulate(1000, mix={"wheat": 99, "rye": 1}).codes).tolist() == [
        0,
        0,
        10,
        990,
    ]
