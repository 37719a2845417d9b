"""The selection loop that every genetic recipe runs, and what a recipe is."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol, TypeVar

import numpy as np

from grainsort_training.arrays import Floats, Ints, Mask

Genes = TypeVar("Genes")

RANKING_BASE = 0.95


@dataclass(frozen=True)
class Search:
    """What one search found."""

    weights: Floats
    """One network, laid out as in `kernel`."""
    best_fitness: Floats
    """(generations,); higher is better."""
    mean_fitness: Floats


@dataclass(frozen=True)
class Task:
    """What one search is given."""

    inputs: Floats
    """(n, features), scaled."""
    wanted: Mask
    codes: Ints
    """(n,): each grain's species."""
    hidden: int = 15
    decay: float = 1e-3
    """The strength of regularisation, for recipes that have any."""


class Recipe(Protocol):
    """A way to find a network. Its scores must be logit-like, on one scale from run to run."""

    @property
    def repeats(self) -> int:
        """How often training repeats the whole cross-fit."""

    def search(self, task: Task, rng: np.random.Generator, generations: int) -> Search:
        """One search, over every row and generation."""

    def fit(self, task: Task, rng: np.random.Generator) -> Search:
        """A network to serve, at the recipe's own set sizes and length."""


def evolution(
    genes: Genes,
    judge: Callable[[Genes], Floats],
    breed: Callable[[Genes, Floats, Ints], Genes],
    rng: np.random.Generator,
) -> Iterator[tuple[Genes, Floats]]:
    """Yield each generation and its fitness, without end.

    `breed(genes, fitness, parents)` makes the next one; `parents` lists them in pairs.
    """
    while True:
        fitness = judge(genes)
        yield genes, fitness
        parents = universal_sample(expected_copies(fitness), rng)
        genes = breed(genes, fitness, rng.permutation(parents))


def expected_copies(fitness: Floats) -> Floats:
    """Exponential ranking (Korning, section 2.3): rank r breeds in proportion to 0.95^r."""
    copies = np.empty(len(fitness))
    copies[np.argsort(-fitness, kind="stable")] = RANKING_BASE ** np.arange(len(fitness))
    return copies * (len(fitness) / float(copies.sum()))


def universal_sample(copies: Floats, rng: np.random.Generator) -> Ints:
    """Stochastic universal sampling (Baker 1987): one spin of a wheel with evenly set pointers."""
    pointers = rng.random() + np.arange(len(copies))
    return np.searchsorted(np.cumsum(copies)[:-1], pointers, side="right")
