"""Crossover and mutation on real-valued genes. The unit of heredity is a hidden neuron."""

import numpy as np

from grainsort_training.arrays import Floats, Ints
from grainsort_training.search.cores import compiled


def neurons(population: Floats, hidden: int) -> Floats:
    """A view (networks, features + 2, hidden): each neuron's inputs, bias and output weight."""
    return population[:, :-1].reshape(len(population), -1, hidden)


@compiled
def align(population: Floats, hidden: int) -> None:
    """Reorder and sign-flip, in place, the neurons of each odd network to face its mate's.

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
                product, norm = 0.0, 0.0
                for row in range(rows):
                    gene = own[row * hidden + other]
                    product += gene * mate[row * hidden + neuron]
                    norm += gene * gene
                if norm - 2 * abs(product) < gap:
                    nearest, gap, sign = other, norm - 2 * abs(product), np.copysign(1.0, product)
            for row in range(rows):
                here, there = row * hidden + neuron, row * hidden + nearest
                own[there], own[here] = own[here], sign * own[there]


def cross(parents: Floats, hidden: int, rng: np.random.Generator) -> Floats:
    """Two children a pair, who split between them the parents' neurons at each position."""
    first, second = parents[0::2], parents[1::2]
    swapped = rng.random((len(first), hidden)) < 0.5
    gene_swapped = swapped[:, np.arange(parents.shape[1]) % hidden]
    return np.concatenate(
        [np.where(gene_swapped, second, first), np.where(gene_swapped, first, second)]
    )


def mutate(population: Floats, hidden: int, rng: np.random.Generator) -> None:
    """Nudge one neuron of each network in place, by a step of anything from 0.01 to 1."""
    genes = neurons(population, hidden)
    count, rows, _ = genes.shape
    chosen: Ints = rng.integers(hidden, size=count)
    steps = 10 ** rng.uniform(-2, 0, (count, 1))
    genes[np.arange(count), :, chosen] += steps * rng.standard_normal((count, rows))
