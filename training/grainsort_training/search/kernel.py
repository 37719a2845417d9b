"""The network's forward pass, fused with what is measured of it.

A network is one float32 vector in the order of the paper's figure 3. With h hidden neurons: h
weights from each input in turn, the h hidden biases, the h output weights, the output's bias.
Bias inputs are wired to -1.
"""

from enum import IntEnum
from typing import Any

import numpy as np

from grainsort_training.arrays import Floats
from grainsort_training.search import cores
from grainsort_training.search.cores import compiled, inlined
from grainsort_training.search.lanes import above, least, load, most, spread, sqrt, store, total
from grainsort_training.search.sample import Sample, blocks

TANH_ERROR = 1e-4
"""The most by which `tanh` differs from the true one."""


class Measure(IntEnum):
    """What `measure` adds up, grain by grain."""

    TAIL_LOSS = 0
    CORRECT = 1
    """1 for a grain on the right side of 0."""
    SQUARED_ERROR = 2
    """Of the output's tanh, against +1 for a wanted grain and -1 for an unwanted one."""


def weight_count(features: int, hidden: int) -> int:
    return (features + 2) * hidden + 1


def scores(weights: Floats, inputs: Floats) -> Floats:
    """One network's output before its tanh, (n,), for (n, features) scaled inputs."""
    return _scores(weights.astype(np.float32), blocks(inputs)).ravel()[: len(inputs)]


def measure(population: Floats, sample: Sample, what: Measure) -> Floats:
    """For (networks, weights): (networks, 2), the sums over wanted and over unwanted grains."""
    population = np.ascontiguousarray(population, np.float32)
    sums = np.zeros((len(population), 2))
    size = -(-len(population) // cores.available())
    parts = [slice(start, start + size) for start in range(0, len(population), size)]
    cores.each(lambda part: _measure(population[part], *sample, int(what), sums[part]), parts)
    return sums


@inlined
def tanh(x: Any) -> Any:
    """Lambert's continued fraction to seven terms, cut off where it reaches 1."""
    x = least(most(x, -4.97), 4.97)
    s = x * x
    numerator = ((s + 378.0) * s + 17325.0) * s + 135135.0
    return x * numerator / (((s * 28.0 + 3150.0) * s + 62370.0) * s + 135135.0)


@inlined
def forward(weights: Floats, inputs: Floats, block: int, hidden: int, activations: Floats) -> Any:
    """The scores of one block. Its hidden layer is left in `activations`, (hidden, WIDTH)."""
    features = inputs.shape[1]
    score = spread(-weights[-1])
    for neuron in range(hidden):
        drive = spread(-weights[np.uintp(features * hidden + neuron)])
        for feature in range(features):
            weight = weights[np.uintp(feature * hidden + neuron)]  # Unsigned: no wrap-around test.
            drive = drive + load(inputs, block * features + feature) * weight
        activation = tanh(drive)
        store(activations, neuron, activation)
        score = score + activation * weights[np.uintp((features + 1) * hidden + neuron)]
    return score


@inlined
def tail_loss(score: Any, wanted: bool) -> Any:
    """A grain's loss, and its slope against the score.

    With m the score's distance into the wrong side, e = (1 + m/8)^8 stands in for exp(m), and is
    exactly 0 for grains far on the right side. A wanted grain costs 8((1+e)^(1/8) - 1), close to
    the logistic loss and linear in m: lost is lost. An unwanted one costs 2((1+e)^(1/2) - 1),
    which grows as m^4: the few most wheat-like ones set the threshold, so they steer the search.
    """
    side = -1.0 if wanted else 1.0
    base = most(1.0 + score * (side / 8), 0.0)
    square = base * base
    seventh = square * square * square * base
    whole = 1.0 + seventh * base
    root = sqrt(sqrt(sqrt(whole))) if wanted else sqrt(whole)
    return (root - 1.0) * (8.0 if wanted else 2.0), seventh * root / whole * side


@compiled
def _scores(weights: Floats, inputs: Floats) -> Floats:
    hidden = len(weights) // (inputs.shape[1] + 2)
    activations = np.empty((hidden, inputs.shape[2]), np.float32)
    result = np.empty((len(inputs), inputs.shape[2]), np.float32)
    for block in range(len(inputs)):
        store(result, block, forward(weights, inputs, block, hidden, activations))
    return result


@compiled
def _measure(
    population: Floats, inputs: Floats, shares: Floats, wanted_blocks: int, what: int, sums: Floats
) -> None:
    hidden = population.shape[1] // (inputs.shape[1] + 2)
    activations = np.empty((hidden, inputs.shape[2]), np.float32)
    for network in range(len(population)):
        weights = population[network]
        for block in range(len(inputs)):
            wanted = block < wanted_blocks
            score = forward(weights, inputs, block, hidden, activations)
            if what == Measure.TAIL_LOSS:
                value = tail_loss(score, wanted)[0]
            elif what == Measure.CORRECT:
                value = above(score, 0.0) if wanted else 1.0 - above(score, 0.0)
            else:
                error = tanh(score) - (1.0 if wanted else -1.0)
                value = error * error
            sums[network, 0 if wanted else 1] += total(value * load(shares, block))
