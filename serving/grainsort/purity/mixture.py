"""The species mix behind a lot's histogram, as draws that carry every source of doubt.

Each draw takes the reference and the lot as they might have fallen (a Bayesian bootstrap), fits
the mix by weighted least squares, and then draws how many foreign grains were in fact accepted.
"""

from dataclasses import dataclass

import numpy as np

from grainsort.model.card import Card
from grainsort.model.reference import STEPS
from grainsort.purity.arrays import Floats, Ints
from grainsort.purity.cells import ACCEPTED, STEP_OF
from grainsort.purity.evidence import Evidence
from grainsort.purity.fitting import amounts

DRAWS = 1000
LEAK_PRIOR = 0.5
"""Grains added to each unwanted species' accepted count: Jeffreys' prior."""
CELL_PRIOR = 0.25
"""Grains added to each group of cells, in the reference and in the lot."""
CROSS_VALIDATED_WORTH = 0.7
"""What a cross-validated grain counts for: networks much like the exported one scored it."""

# Rejected cells are grouped at these quantiles of the wanted grains' scores.
_QUANTILES = [0.01, 0.03, 0.08, 0.2]


@dataclass(frozen=True)
class Mixture:
    """The last axis of every array runs over draws."""

    fed: Floats
    """(species, draws): valid grains in the feed."""
    histograms: Floats
    """The reference, at what it is worth."""
    wanted: np.ndarray

    def passing(self, steps: list[int], rng: np.random.Generator) -> Floats:
        """(steps, species, draws): the grains expected to be accepted from each rising step up."""
        return leaks(self.histograms, self.wanted, steps, rng) * self.fed


def worth(card: Card) -> Floats:
    """The reference histograms, (species, cells)."""
    share = CROSS_VALIDATED_WORTH if card.promise.basis == "cross-validated" else 1.0
    return share * np.array(card.reference.histograms, np.float64)


def leaks(
    histograms: Floats, wanted: np.ndarray, steps: list[int], rng: np.random.Generator
) -> Floats:
    """(steps, species, draws): the share of each species accepted from each rising step up."""
    bands = np.searchsorted(steps, STEP_OF, side="right") * ACCEPTED
    counts = np.array([histograms[:, bands == band].sum(axis=1) for band in range(len(steps) + 1)])
    counts[[0, -1]] += LEAK_PRIOR
    above = np.cumsum(_redrawn(counts, rng)[::-1], axis=0)[::-1]
    return np.asarray(above[1:] / above[0])


def fit(card: Card, evidence: Evidence, rng: np.random.Generator) -> Mixture:
    histograms, species = worth(card), len(card.species)
    wanted = np.array([each.role == "wanted" for each in card.species])
    groups = _groups(histograms[wanted].sum(axis=0), card.reference.below)
    likeness = np.array(card.reference.zones, np.float64)[:, :species]

    # The clear rejects are told apart by what they look like, the rest by their scores.
    likeness *= histograms[:, :1] / np.maximum(likeness.sum(axis=1, keepdims=True), 1)
    known = np.hstack([likeness + CELL_PRIOR / species, histograms @ groups + CELL_PRIOR])
    sizes = known.sum(axis=1, keepdims=True)
    clear, watched = evidence.histogram[0], evidence.likeness / evidence.stride + 1 / species
    rest = evidence.histogram @ groups + CELL_PRIOR
    seen = np.concatenate([(clear + CELL_PRIOR) * watched / watched.sum(), rest])

    sampling = np.where(np.arange(len(seen)) < species, evidence.stride, 1)
    weights = _weights(known / sizes, sizes, seen, sampling)[:, None]
    parts, split = _redrawn(known, rng), _redrawn(watched, rng)
    split *= _redrawn(np.array([clear + CELL_PRIOR]), rng) / split.sum(axis=0)
    whole = np.vstack([split, _redrawn(rest, rng)])
    fed = amounts(parts / parts.sum(axis=1, keepdims=True) * weights, whole * weights) + 1e-12
    return Mixture(fed * (evidence.histogram.sum() / fed.sum(axis=0)), histograms, wanted)


def _groups(wanted: Floats, below: int) -> Ints:
    """(cells, groups): near rejects by score, then gated grains, then accepted grains."""
    share_below = np.cumsum(wanted.reshape(STEPS, 2).sum(axis=1)) / wanted.sum()
    group = np.searchsorted(_QUANTILES, share_below)[STEP_OF]
    group[below <= STEP_OF] = len(_QUANTILES) + 1
    group[ACCEPTED] = len(_QUANTILES) + 2
    group[0] = -1
    return np.asarray(group[:, None] == np.unique(group[1:]), np.int64)


def _weights(rates: Floats, sizes: Floats, seen: Floats, sampling: Ints) -> Floats:
    """One over each cell's standard error, from counting the lot and from the reference."""
    variances = seen * sampling + seen**2 / sizes.min()
    for _ in range(3):
        scale = variances**-0.5
        fed = amounts((rates * scale)[..., None], (seen * scale)[:, None])
        expected = np.maximum((fed * rates).sum(axis=0), seen)
        # A cell that holds more than the reference explains shows the reference to be short there.
        excess = expected / np.maximum((fed * rates).sum(axis=0), 1e-9)
        variances = expected * sampling + excess * (fed**2 * rates / sizes).sum(axis=0)
    return np.asarray(variances**-0.5)


def _redrawn(counts: Floats, rng: np.random.Generator) -> Floats:
    return rng.standard_gamma(counts[..., None], (*counts.shape, DRAWS)) + 1e-300
