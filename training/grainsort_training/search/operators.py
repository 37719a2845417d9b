"""Crossover and mutation on real-valued genes, in place. The unit of heredity is a hidden neuron.

A population is (networks, weights), and networks 0 and 1, 2 and 3, ... are mates.
"""

import numpy as np

from grainsort_training.arrays import Floats, Mask
from grainsort_training.search.cores import compiled


@compiled
def align(population: Floats, hidden: int) -> None:
    """Reorder and sign-flip the neurons of each odd network to face its mate's.

    Neither changes what a network computes (tanh is odd), which is the paper's multiple
    representations problem: unaligned parents hand down two of one neuron and none of another.
    Each neuron of the mate in turn takes the nearest one still free.
    """
    rows = (population.shape[1] - 1) // hidden
    for odd in range(1, len(population), 2):
        mate, own = population[odd - 1], population[odd]
        for neuron in range(hidden):
            nearest, gap, sign = neuron, np.inf, 1.0
            for other in range(neuron, hidden):
                same, flipped = 0.0, 0.0
                for row in range(rows):
                    a, b = own[row * hidden + other], mate[row * hidden + neuron]
                    same, flipped = same + (a - b) * (a - b), flipped + (a + b) * (a + b)
                if min(same, flipped) < gap:
                    nearest, gap, sign = other, min(same, flipped), 1.0 if same <= flipped else -1.0
                if gap == 0:  # Relatives share most of their neurons.
                    break
            for row in range(rows):
                here, there = row * hidden + neuron, row * hidden + nearest
                own[there], own[here] = own[here], sign * own[there]


def cross(population: Floats, hidden: int, rng: np.random.Generator) -> None:
    """Mates become their two children, who split between them the neurons at each position."""
    _swap(population, rng.random((len(population) // 2, hidden)) < 0.5)


def mutate(population: Floats, hidden: int, rng: np.random.Generator) -> None:
    """Nudge one neuron of each network, by a step of anything from 0.01 to 1."""
    genes = _neurons(population, hidden)
    count, rows, _ = genes.shape
    places, sizes = rng.random((2, count))
    steps = 0.01 ** sizes[:, None] * rng.standard_normal((count, rows), np.float32)
    genes[np.arange(count), :, (places * hidden).astype(np.intp)] += steps


def renew(population: Floats, hidden: int, rng: np.random.Generator) -> None:
    """Replace a quarter of the neurons, most likely the idle ones, by new and quiet ones.

    Weight decay silences neurons, and descent never wakes one. This is the way out of a local
    optimum, but only a polish can tell whether it leads anywhere.
    """
    for genes in _neurons(population, hidden):
        idle = np.argsort(np.abs(genes[-1]) * rng.random(hidden))[: -(-hidden // 4)]
        genes[:, idle] = rng.standard_normal((len(genes), len(idle)))
        genes[-1, idle] *= 0.1


def _neurons(population: Floats, hidden: int) -> Floats:
    """A view (networks, features + 2, hidden): each neuron's inputs, bias and output weight."""
    return population[:, :-1].reshape(len(population), -1, hidden)


@compiled
def _swap(population: Floats, swapped: Mask) -> None:
    pairs, hidden = swapped.shape
    for pair in range(pairs):
        one, other = population[2 * pair], population[2 * pair + 1]
        for neuron in range(hidden):
            if swapped[pair, neuron]:
                for gene in range(neuron, len(one), hidden):
                    one[gene], other[gene] = other[gene], one[gene]
