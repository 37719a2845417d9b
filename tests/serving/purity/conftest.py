import numpy as np
import pytest

from grainsort import Sorter, Terms
from grainsort.lots.tally import Tally
from grainsort.purity.estimate import assess
from grainsort_training import simulate


@pytest.fixture(scope="session")
def sorter(model_path):
    return Sorter.load(model_path)


@pytest.fixture(scope="session")
def feed():
    """Simulated wheat with these shares of other species."""

    def make(count, seed=7, **dirt):
        return simulate(count, seed, {"wheat": 1 - sum(dirt.values()), **dirt})

    return make


@pytest.fixture(scope="session")
def assessed(sorter):
    """What is said of a lot that took these arrays of grains."""

    def run(*parts, closed=False, card=sorter.card, **terms):
        tally = Tally(card)
        for part in parts:
            grains = np.ascontiguousarray(part, np.float32)
            tally.add(grains, sorter.classify(grains))
        return assess(card, tally.evidence(), Terms(**terms), closed)

    return run
