"""The default recipe: a real-valued genetic algorithm whose best networks are polished."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import count, islice

import numpy as np

from grainsort_training.arrays import Floats, Ints, Mask
from grainsort_training.search import cores, operators
from grainsort_training.search.evolution import Search, Task, evolution
from grainsort_training.search.kernel import Measure, measure, weight_count
from grainsort_training.search.polish import polish
from grainsort_training.search.sample import Sample, sample_of

SEARCH_ROWS = 12_000
"""Past this many rows `fit` evolves on a sample of them, and polishes on all."""


@dataclass(frozen=True)
class Memetic:
    population: int = 100
    generations: int = 34
    aligned: bool = True
    polish_steps: int = 120
    final_steps: int = 120
    repeats: int = 5

    def search(self, task: Task, rng: np.random.Generator, generations: int) -> Search:
        sample, decay = objective(task)
        turns = count()

        def judge(genes: Floats) -> Floats:
            return fitness(genes, sample, decay)

        def improve(genes: Floats, start: int, stop: int) -> None:
            for own in genes[start:stop]:
                own[:] = polish(own, sample, decay, self.polish_steps)

        def breed(genes: Floats, fitness: Floats, parents: Ints) -> Floats:
            """Two elites, their own two children, and the children of `parents`."""
            elites = np.argsort(-fitness, kind="stable")[:2]
            children: Floats = genes[np.concatenate([elites, elites, parents[4:]])]
            bred, heirs = children[2:], children[2:4]
            if self.aligned:
                operators.align(bred, task.hidden)
            operators.cross(bred, task.hidden, rng)
            operators.mutate(bred[len(bred) // 2 :], task.hidden, rng)
            # A polish costs as much as ten generations and gains most early: the gaps double.
            if self.polish_steps and next(turns).bit_count() == 1:
                operators.renew(heirs, task.hidden, rng)
                cores.split(partial(improve, heirs), len(heirs))
            return children

        first = founders(self.population, task, rng)
        history = []
        for genes, scores in islice(evolution(first, judge, breed, rng), generations):
            champion = genes[np.argmax(scores)]
            history.append((scores.max(), scores.mean()))
        return Search(polish(champion, sample, decay, self.final_steps), *np.transpose(history))

    def fit(self, task: Task, rng: np.random.Generator) -> Search:
        if len(task.codes) <= SEARCH_ROWS:
            return self.search(task, rng, self.generations)
        rows = balanced_rows(task.codes, SEARCH_ROWS, rng)
        part = replace(
            task, inputs=task.inputs[rows], wanted=task.wanted[rows], codes=task.codes[rows]
        )
        found = self.search(part, rng, self.generations)
        return replace(found, weights=polish(found.weights, *objective(task), self.final_steps))


def objective(task: Task) -> tuple[Sample, Floats]:
    """The grains with their shares of the loss, and each weight's decay (none for a bias)."""
    features = task.inputs.shape[1]
    decay = np.full(weight_count(features, task.hidden), task.decay)
    decay[features * task.hidden : (features + 1) * task.hidden] = decay[-1] = 0
    return sample_of(task.inputs, task.wanted, shares(task.wanted, task.codes)), decay


def shares(wanted: Mask, codes: Ints) -> Floats:
    """Wanted grains count for 1 in all, and so do unwanted ones, each species alike.

    The promise is per species, so a scarce one matters as much as a common one. One with under 50
    grains is not raised further, lest a few odd rows steer the search.
    """
    each = np.where(wanted, 1.0, 1 / np.maximum(np.bincount(codes), 50)[codes])
    return np.asarray(each / np.where(wanted, each[wanted].sum(), each[~wanted].sum()))


def fitness(population: Floats, sample: Sample, decay: Floats) -> Floats:
    """Minus the regularised tail loss, (networks,)."""
    loss = measure(population, sample, Measure.TAIL_LOSS).sum(axis=1)
    return np.asarray(-loss - np.einsum("nw,nw,w->n", population, population, decay))


def founders(size: int, task: Task, rng: np.random.Generator) -> Floats:
    shape = (size, weight_count(task.inputs.shape[1], task.hidden))
    return 0.2 * rng.standard_normal(shape, np.float32)


def balanced_rows(codes: Ints, most: int, rng: np.random.Generator) -> Ints:
    """At most `most` rows, in table order. Only the commonest species are thinned."""
    order = np.lexsort((rng.random(len(codes)), codes))
    place = np.empty(len(codes), np.int64)
    place[order] = np.arange(len(codes)) - np.searchsorted(codes[order], codes[order])
    return np.sort(np.argsort(place, kind="stable")[:most])
