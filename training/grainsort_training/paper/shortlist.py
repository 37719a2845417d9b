"""The paper's way to choose a network (section 3.1), and what a run leaves behind."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from grainsort_training.arrays import Floats
from grainsort_training.paper.sets import CRITERIA, GrainSet, Rates, meets
from grainsort_training.search.evolution import Search


class Candidate(NamedTuple):
    weights: Floats
    genes: NDArray[Any]
    generation: int
    """Counted from 0; for back-propagation, the epoch."""


class Climb(NamedTuple):
    before: Rates
    """On the test set, as is `after`."""
    after: Rates
    flips: int
    """The bits whose inversion was kept."""


@dataclass
class Shortlist:
    """Tries on the test set every network that meets the criteria on the training set."""

    training: GrainSet
    test: GrainSet
    potential: int = 0
    """How many met the criteria in training."""
    successful: int = 0
    """How many of those met them on the test set too."""
    tested: dict[Rates, Candidate] = field(default_factory=dict)
    """The first network to reach each pair of test rates, if it keeps enough wanted grains."""

    def offer(self, weights: Floats, genes: NDArray[Any], rates: Floats, generation: int) -> None:
        """Take in a population, given its (networks, 2) rates on the training set."""
        rows = np.flatnonzero(meets(rates))
        if not len(rows):
            return
        rates = rates[rows] if self.test is self.training else self.test.rates(weights[rows])
        self.potential += len(rows)
        self.successful += int(meets(rates).sum())
        for row, (kept, rejected) in zip(rows.tolist(), rates.tolist(), strict=True):
            if kept >= CRITERIA.kept and (kept, rejected) not in self.tested:
                candidate = Candidate(weights[row].copy(), genes[row].copy(), generation)
                self.tested[Rates(kept, rejected)] = candidate

    def ranking(self) -> list[Rates]:
        """The keys of `tested`, best first."""
        return sorted(self.tested, key=merit, reverse=True)

    def run(self, fittest: Candidate, best: Floats, mean: Floats, *climbs: Climb) -> "Run":
        """Close the list. If it is empty, the run's network is the fittest that it saw."""
        tested = max(self.tested, key=merit, default=None)
        weights, _, generation = self.tested[tested] if tested else fittest
        search = Search(weights.astype(np.float32), best, mean)
        return Run(search, generation, tested, self.potential, self.successful, climbs)


@dataclass(frozen=True)
class Run:
    search: Search
    generation: int
    """Where the chosen network arose."""
    tested: Rates | None
    """Its rates on the test set, or None if no network qualified."""
    potential: int
    successful: int
    climbs: tuple[Climb, ...]


def merit(rates: Rates) -> tuple[float, float]:
    """Section 1.1: rejection is what is maximised. Wanted grains kept only break a tie."""
    return rates.rejected, rates.kept
