"""A lot against its limit."""

import math

import numpy as np

from grainsort.purity.arrays import Floats
from grainsort.purity.assessment import Interval, Remedy, Verdict
from grainsort.purity.terms import Limit

TAILS = (0.025, 0.975)

_MOST_TERMS = 200


def verdict(seeds_per_500g: Interval, limit: Limit) -> Verdict:
    if seeds_per_500g.high <= limit.per_500g:
        return "meets"
    return "fails" if seeds_per_500g.low > limit.per_500g else "cannot tell"


def lab_pass_chance(seeds_per_500g: Floats, limit: Limit) -> float:
    """The chance that a sample holds no more seeds than the limit, over draws of the lot."""
    expected, most = np.maximum(seeds_per_500g * limit.grams / 500, 1e-12), int(limit.seeds)
    if most > _MOST_TERMS:  # Wilson and Hilferty's approximation is good to 1e-4 from here.
        spread = 1 / (9 * (most + 1))
        scores = (np.cbrt(expected / (most + 1)) - 1 + spread) / math.sqrt(2 * spread)
        return float(np.mean([math.erfc(score) / 2 for score in scores]))
    counts = np.arange(most + 1)[:, None]
    log_factorials = np.cumsum(np.log(np.maximum(counts, 1)), axis=0)
    chances = np.exp(counts * np.log(expected) - expected - log_factorials).sum(axis=0)
    return min(float(chances.mean()), 1.0)


def remedy(estimate: float, endless_run: Floats, exact_reference: Interval, limit: Limit) -> Remedy:
    """What would settle a "cannot tell", given seeds per 500 g with either doubt taken away."""
    low, high = np.quantile(endless_run, TAILS).tolist()
    if verdict(Interval(estimate, low, high), limit) != "cannot tell":
        return "a longer run"
    if verdict(exact_reference, limit) != "cannot tell":
        return "more reference kernels"
    return "neither" if abs(estimate - limit.per_500g) <= 0.1 * limit.per_500g else "both"
