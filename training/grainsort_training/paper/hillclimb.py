"""The round-robin hill-climber (section 3.5)."""

import numpy as np

from grainsort_training.paper.chromosome import BITS, WORD_BITS, Genes, decode, flip
from grainsort_training.paper.sets import CRITERIA, GrainSet

# Flips that are tried at once. Few succeed, and those after a success are tried again, so the
# result is that of trying them one by one.
_AHEAD = 128


def climb(genes: Genes, training: GrainSet) -> tuple[Genes, int]:
    """From one chromosome, (weights, 4): the top of its hill, and how many flips were kept.

    The first 29 bits of each weight are flipped in turn. A flip stays if more unwanted grains are
    rejected and enough wanted ones still kept. The climb ends after a whole round without gain.
    """
    bits = (BITS * np.arange(len(genes))[:, None] + np.arange(WORD_BITS)).ravel()
    rejected = training.rates(decode(genes[None]))[0, 1]
    tried = last_gain = flips = 0
    while count := min(_AHEAD, last_gain + len(bits) - tried):
        trials, places = np.repeat(genes[None], count, axis=0), np.arange(count)
        flip(trials.reshape(-1), places * len(genes) * BITS + bits[(tried + places) % len(bits)])
        rates = training.rates(decode(trials))
        gains = np.flatnonzero((rates[:, 0] >= CRITERIA.kept) & (rates[:, 1] > rejected))
        if len(gains):
            genes, rejected, flips = trials[gains[0]], rates[gains[0], 1], flips + 1
            tried = last_gain = tried + int(gains[0]) + 1
        else:
            tried += count
    return genes, flips
