"""The species mix behind a lot's histogram, as draws that carry every source of doubt.

Each draw takes the reference and the lot as they might have fallen (a Bayesian bootstrap), and
fits the mix by weighted least squares.
"""

from typing import NamedTuple

import numpy as np

from grainsort.model.card import Card
from grainsort.model.reference import STEPS
from grainsort.purity import leaks
from grainsort.purity.arrays import Floats, Ints
from grainsort.purity.cells import ACCEPTED, STEP_OF
from grainsort.purity.evidence import Evidence
from grainsort.purity.fitting import amounts, amounts_of_any_sign

CELL_PRIOR = 0.25
"""Grains added to each group of cells, in the reference and in the lot."""

# Rejected cells are grouped at these quantiles of the wanted grains' scores.
_QUANTILES = [0.01, 0.03, 0.08, 0.2]
_SURE = 0.005  # The quantile at which a contaminant must still be nearer than the reference's.
_NEAREST = 4.0  # The most that is then added, in multiples of the reference's near grains.


class Mix(NamedTuple):
    """Shares of the valid grains. The last axis runs over draws."""

    fed: Floats
    """By species."""
    leaking: Floats
    """By species: how much of it, were it just like the reference, would be accepted as often."""
    least_dirt: Floats
    """The unwanted share, with no species held above zero. Holding them there can only add dirt."""


def fit(card: Card, evidence: Evidence, rng: np.random.Generator) -> Mix:
    histograms, species = leaks.histograms(card), len(card.species)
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
    parts, split = leaks.redrawn(known, rng), leaks.redrawn(watched, rng)
    split *= leaks.redrawn(np.array([clear + CELL_PRIOR]), rng) / split.sum(axis=0)
    whole = np.vstack([split, leaks.redrawn(rest, rng)])
    parts, whole = parts / parts.sum(axis=1, keepdims=True), whole / whole.sum(axis=0)
    fed = amounts(parts * weights, whole * weights) + 1e-15
    free = amounts_of_any_sign(parts * weights, whole * weights)
    least_dirt = np.minimum(free[~wanted].sum(axis=0), fed[~wanted].sum(axis=0) / fed.sum(axis=0))
    leaking = fed

    # One variety of a species may be more like the wanted grain than all its varieties together.
    near = parts * (fed * ~wanted[:, None])[:, None]
    near[:, :species] = 0
    wider = amounts(np.vstack([parts, [near.sum(axis=0)]]) * weights, whole * weights)
    if np.quantile(wider[-1], _SURE) > 0:
        more = np.minimum(wider[-1], _NEAREST) * ~wanted[:, None]
        fed, leaking = wider[:-1] + 1e-15 + more * near.sum(axis=1), wider[:-1] + 1e-15 + more * fed
    return Mix(fed / fed.sum(axis=0), leaking, least_dirt)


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
        mix = amounts((rates * scale)[..., None], (seen * scale)[:, None])
        expected = np.maximum((mix * rates).sum(axis=0), seen)
        # A cell that holds more than the reference explains shows the reference to be short there.
        excess = expected / np.maximum((mix * rates).sum(axis=0), 1e-9)
        variances = expected * sampling + excess * (mix**2 * rates / sizes).sum(axis=0)
    return np.asarray(variances**-0.5)
