"""The share of each species that is accepted: as draws for an interval, and as one best figure."""

import numpy as np

from grainsort.model.card import Card
from grainsort.purity.arrays import Floats
from grainsort.purity.cells import ACCEPTED, STEP_OF

DRAWS = 1000
CROSS_VALIDATED_WORTH = 0.7
"""What a cross-validated grain counts for: networks much like the exported one scored it."""

_OWN_SLOPE = 0.2  # How far a species' slope may stray from the common one, in log-odds a score.


def histograms(card: Card) -> Floats:
    """The reference's (species, cells), at what they are worth."""
    worth = CROSS_VALIDATED_WORTH if card.promise.basis == "cross-validated" else 1.0
    return worth * np.array(card.reference.histograms, np.float64)


def redrawn(counts: Floats, rng: np.random.Generator) -> Floats:
    """The counts as they might have fallen, along a new last axis."""
    return rng.standard_gamma(counts[..., None], (*counts.shape, DRAWS)) + 1e-300


def drawn(card: Card, steps: list[int], rng: np.random.Generator) -> Floats:
    """(steps, species, draws): the share accepted from each rising step up. No shape is assumed."""
    known, bands = histograms(card), np.searchsorted(steps, STEP_OF, side="right") * ACCEPTED
    counts = np.array([known[:, bands == band].sum(axis=1) for band in range(len(steps) + 1)])
    grains = redrawn(counts, rng)
    # The prior is one more grain, which passes or not with even odds: the mid-p interval.
    extra, passes = redrawn(np.ones(len(known)), rng), rng.random(grains.shape[1:]) < 0.5
    grains[0] += extra * ~passes
    grains[-1] += extra * passes
    above = np.cumsum(grains[::-1], axis=0)[::-1]
    return np.asarray(above[1:] / above[0])


def smoothed(card: Card, steps: list[int]) -> Floats:
    """(steps, species): the same as one figure.

    A handful of reference grains pass, but many more come near. So an unwanted species' log-odds
    against the wanted grains are fitted as a line in the score, and read off above the threshold.
    """
    known, reference = np.array(card.reference.histograms, np.float64), card.reference
    wanted, sizes = np.array([each.role == "wanted" for each in card.species]), known.sum(axis=1)
    ranked = (STEP_OF > 0) & (ACCEPTED | (reference.below > STEP_OF))
    scores = ((STEP_OF - reference.below) * reference.step)[ranked]
    good, others = known[wanted].sum(axis=0)[ranked], known[~wanted][:, ranked]
    _, [slope] = _logistic(others.sum(axis=0, keepdims=True), good, scores, -1, 10)
    known[np.ix_(~wanted, ranked)], _ = _logistic(others, good, scores, slope, _OWN_SLOPE)
    return np.array([known[:, ACCEPTED & (step <= STEP_OF)].sum(axis=1) / sizes for step in steps])


def _logistic(
    counts: Floats, good: Floats, scores: Floats, slope: float, spread: float
) -> tuple[Floats, Floats]:
    """Fitted (species, cells) counts, and slopes with a normal prior. By Newton's method."""
    design, totals = np.array([np.ones(len(scores)), scores]), counts + good
    centre, stiffness = np.array([0, slope]), np.array([0.01, spread**-2])
    lines = np.tile(centre, (len(counts), 1)).astype(np.float64)
    for _ in range(15):
        chances = 1 / (1 + np.exp(-(lines @ design).clip(-50, 50)))
        pull = (counts - totals * chances) @ design.T - stiffness * (lines - centre)
        weights = totals * chances * (1 - chances)
        curve = np.einsum("sc,ic,jc->sij", weights, design, design) * (1 + 1e-9 * np.eye(2))
        move = np.linalg.solve(curve + np.diag(stiffness), pull[..., None])[..., 0]
        lines += move / np.maximum(np.abs(move).max(axis=1, keepdims=True), 1)
    return totals * chances, lines[:, 1]
