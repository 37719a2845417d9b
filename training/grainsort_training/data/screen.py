"""Which columns of numbers are not measurements.

Tables are grouped by species, so a counter, an id or a lot number tells the species perfectly in
training and nothing at the scanner. Cross-validation cannot see that; these tests can.
"""

import re

import numpy as np

from grainsort.names import fold
from grainsort_training.arrays import Floats, Ints

_LAST_WORDS = {"id", "nr", "no", "code", "counter", "lot", "batch", "date", "timestamp"}
_NAMES = {"index", "idx", "row", "rownumber", "number", "#", "serial", "slice", "frame", "scan"}
_POSITIONS = re.compile(r"[xy]|[xy](m|start|pos)|(b|c|feret|pos(ition)?|cent\w*|cmass)[xy]")


def screen(names: list[str], features: Floats, codes: Ints, needed: int) -> dict[str, str]:
    """The columns to pass over, each with the reason. Rows must be in the file's order."""
    reasons = {
        name: reason
        for name, column in zip(names, features.T, strict=True)
        if (reason := _by_name(name) or _by_values(column.astype(np.float64), codes))
    }
    # X and Y may also be colours, so they stay if there is little else.
    positions = [name for name in names if _POSITIONS.fullmatch(fold(name))]
    if len(set(names) - set(positions) - set(reasons)) >= needed:
        reasons |= dict.fromkeys(positions, "a position")
    return reasons


def _by_name(name: str) -> str | None:
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    named = fold(name) in _NAMES or not words or words[-1] in _LAST_WORDS
    return "named like an id" if named else None


def _by_values(column: Floats, codes: Ints) -> str | None:
    by_species = [column[codes == code] for code in np.unique(codes)]
    values = np.unique(column)
    if len(values) == 1:
        return "constant"
    if len(values) < 8 or _within_species(by_species) < 1e-3 * column.var():
        return "a code"
    steps = np.diff(column)
    if _counts(steps) or (np.all(values % 1 == 0) and _never_repeats(column, by_species)):
        return "a counter or id"
    if 2 * sum(len(own) for own in by_species if _has_tails(own)) > len(column):
        return None
    if np.count_nonzero(steps) < 0.1 * len(steps):
        return "the same for runs of rows, like a lot number"
    changes = np.mean(np.diff(codes[np.argsort(column, kind="stable")]) != 0)
    by_chance = 1 - sum((len(own) / len(column)) ** 2 for own in by_species)
    return "tells the species as only a code or id would" if changes < 0.15 * by_chance else None


def _within_species(by_species: list[Floats]) -> float:
    return float(np.average([*map(np.var, by_species)], weights=[*map(len, by_species)]))


def _counts(steps: Floats) -> bool:
    """Whether most rows add one and the same step to the row before."""
    step = np.median(steps)
    return bool(step != 0 and np.mean(np.isclose(steps, step, rtol=0.01, atol=0)) > 0.7)


def _never_repeats(column: Floats, by_species: list[Floats]) -> bool:
    """Whether whole numbers avoid each other within a species, as measured ones never would."""
    repeats = sum(len(own) - len(np.unique(own)) for own in by_species)
    by_chance = sum(len(own) * min(len(own) / float(np.ptp(own) + 1), 1) / 2 for own in by_species)
    return bool(repeats <= by_chance / 10 and (by_chance >= 10 or not _has_tails(column)))


def _has_tails(values: Floats) -> bool:
    """Measurements thin out at their ends; serial numbers, times and codes stop short.

    The middle 96% is 3.05 times as wide as the middle half of a bell curve, and 1.92 if even.
    """
    lowest, low, high, highest = np.quantile(values, [0.02, 0.25, 0.75, 0.98])
    distinct = np.unique(values[(lowest <= values) & (values <= highest)])
    return bool(len(distinct) >= 6 and highest - lowest > 2.3 * (high - low))
