"""The distinct hidden neurons of a population.

Children inherit whole neurons, so a hundred networks hold only a few hundred different ones. Each
is worked out once a grain, whichever networks it is in.
"""

import numpy as np

from grainsort_training.arrays import Floats, Ints
from grainsort_training.search.cores import compiled


@compiled
def pooled(population: Floats, features: int) -> tuple[Floats, Ints, Floats]:
    """The same networks as three arrays.

    `neurons`, flat: each distinct one's input weights and bias. `wiring`, (networks, hidden):
    which of them a network has. `outgoing`, (networks, hidden + 1): its output weights and bias.
    """
    networks, size = len(population), features + 1
    hidden = population.shape[1] // (size + 1)
    neurons = np.empty(networks * hidden * size, np.float32)
    wiring = np.empty((networks, hidden), np.int32)
    outgoing = population[:, size * hidden :].copy()
    bits, slots, count = neurons.view(np.uint32), np.full(4 * wiring.size, -1, np.int32), 0
    for network in range(networks):
        genes = population[network]
        for place in range(hidden):
            # A neuron and its negative are one (tanh is odd).
            sign, digest = np.float32(-1 if genes[place] < 0 else 1), np.uint64(0)
            outgoing[network, place] *= sign
            for row in range(size):
                neurons[count * size + row] = sign * genes[row * hidden + place]
                digest = (digest + bits[count * size + row]) * np.uint64(0x9E3779B97F4A7C15)
            slot = np.int64(digest >> np.uint64(33)) * len(slots) >> 31
            while slots[slot] >= 0 and _differ(bits, slots[slot] * size, count * size, size):
                slot = (slot + 1) % len(slots)
            if slots[slot] < 0:
                slots[slot], count = count, count + 1
            wiring[network, place] = slots[slot]
    return neurons[: count * size], wiring, outgoing


@compiled
def _differ(bits: Ints, one: int, other: int, size: int) -> bool:
    same = True
    for row in range(size):
        same &= bits[one + row] == bits[other + row]
    return not same
