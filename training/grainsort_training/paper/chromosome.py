"""The binary chromosome and its operators (sections 2.1, 2.2 and 2.4).

A population is a (networks, weights, 4) array of 29-bit words, the most significant first. Weights
stand in the order of the paper's figure 3, which is also the kernel's.
"""

import numpy as np
from numpy.typing import NDArray

from grainsort_training.arrays import Floats, Ints
from grainsort_training.search.cores import compiled
from grainsort_training.search.kernel import weight_count

Genes = NDArray[np.uint32]

WORDS, WORD_BITS = 4, 29
BITS = WORDS * WORD_BITS
LOWEST, HIGHEST = -16.0, 15.0
CROSSOVER_RATE = 0.01
"""For each weight of a pair."""
MUTATION_RATE = 0.001
"""For each bit."""

_STEP = 2.0**-WORD_BITS
_FULL = np.uint32(2**WORD_BITS - 1)
# Row n has a weight's first n bits set.
_FIRST_BITS = _FULL ^ _FULL >> np.clip(
    np.arange(BITS)[:, None] - WORD_BITS * np.arange(WORDS), 0, WORD_BITS
).astype(np.uint32)


@compiled
def decode(genes: Genes) -> Floats:
    """(networks, weights) doubles: each weight's 116 bits, mapped evenly onto [-16, 15]."""
    weights = np.empty(genes.shape[:2])
    for network in range(len(genes)):
        for weight in range(genes.shape[1]):
            words = genes[network, weight]
            coarse = LOWEST + (HIGHEST - LOWEST) * _STEP * words[0]  # Exact.
            fine = ((words[3] * _STEP + words[2]) * _STEP + words[1]) * _STEP * _STEP
            weights[network, weight] = coarse + (HIGHEST - LOWEST) * fine
    return weights


def random_bits(size: int, features: int, hidden: int, rng: np.random.Generator) -> Genes:
    """Section 3.6: every bit is on with a chance of one half."""
    shape = (size, weight_count(features, hidden), WORDS)
    return rng.integers(2**WORD_BITS, size=shape, dtype=np.uint32)


def small_weights(size: int, features: int, hidden: int, rng: np.random.Generator) -> Genes:
    """Section 2.2: weights uniform within one over the root of their neuron's fan-in."""
    genes = random_bits(size, features, hidden, rng)
    limits = np.repeat([features**-0.5, hidden**-0.5], [(features + 1) * hidden, hidden + 1])
    ends = (np.stack([-limits, limits]) - LOWEST) / (HIGHEST - LOWEST) / _STEP**2
    low, high = ends.astype(np.int64)
    genes[..., 0], genes[..., 1] = np.divmod(rng.integers(low, high, genes.shape[:2]), 2**WORD_BITS)
    return genes


def cross(genes: Genes, rng: np.random.Generator) -> None:
    """Section 2.4.1, in place: each even network swaps arcs of a few weights with the next.

    A weight is a ring of bits, and the arc runs forwards from one random point to another.
    """
    first, second = genes[0::2], genes[1::2]
    rings = np.divmod(_struck(second[..., 0].size, CROSSOVER_RATE, rng), genes.shape[1])
    start, end = rng.integers(BITS, size=(2, len(rings[0])))
    arcs = _FIRST_BITS[start] ^ _FIRST_BITS[end]
    arcs[end < start] ^= _FULL
    gap = np.abs(end - start)
    arcs[np.minimum(gap, BITS - gap) < 2] = 0
    differences = (first[rings] ^ second[rings]) & arcs
    first[rings] ^= differences
    second[rings] ^= differences


def mutate(genes: Genes, rng: np.random.Generator) -> None:
    """Section 2.4.2, in place: every bit flips with the same small chance."""
    flip(genes.reshape(-1), _struck(genes.size * WORD_BITS, MUTATION_RATE, rng))


@compiled
def flip(words: Genes, bits: Ints) -> None:
    """Invert bits of a flat array of words, counting from the first word's most significant."""
    for bit in bits:
        words[bit // WORD_BITS] ^= 1 << (WORD_BITS - 1 - bit % WORD_BITS)


def _struck(places: int, chance: float, rng: np.random.Generator) -> Ints:
    """The places at which a coin, tossed at each of them, comes up; without tossing them all."""
    return rng.choice(places, rng.binomial(places, chance), replace=False, shuffle=False)
