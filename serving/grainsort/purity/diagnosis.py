"""Putting a name to a faulty window: what went wrong, and with which feature."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from grainsort.model.card import Card
from grainsort.purity.arrays import Floats
from grainsort.purity.assessment import Alarm, AlarmKind
from grainsort.purity.moments import Moments
from grainsort.purity.watch import Findings, Watch, Window

Cause = tuple[AlarmKind, list[int], str]
"""The kind, the columns to blame and the message."""

# An explanation must leave at most this share of the misfit, and no more misfit than this.
_MENDED, _FITS = 0.25, 1.0
# Another feature is suspected too if it leaves at most this many times the misfit,
# or if its probe takes up this share of what the best probe does.
_RIVAL_MISFIT, _RIVAL_PROBE = 3.0, 0.85
_EXPLAINED = 0.7  # The share of the whole change that a feature's probe must take up.
_OTHER_UNITS = 2.0  # A reading this many times too high or too low is no drift.


def alarms(card: Card, windows: list[tuple[int, Floats]]) -> list[Alarm]:
    """For windows' sums, each with the lot's count at the time. A cause is given once."""
    watch, found = Watch(card.reference), list[Alarm]()
    for grain_count, sums in windows:
        for kind, columns, message in _causes(card, watch, sums):
            names = [card.feature_names[column] for column in columns]
            alarm = Alarm(kind=kind, features=names, message=message, grain_count=grain_count)
            if not any(_repeats(alarm, earlier) for earlier in found):
                found.append(alarm)
    return found


def _repeats(alarm: Alarm, earlier: Alarm) -> bool:
    shared = not alarm.features or set(alarm.features) & set(earlier.features)
    return alarm.kind == earlier.kind and bool(shared)


def _causes(card: Card, watch: Watch, sums: Floats) -> Iterator[Cause]:
    if not (findings := watch.judge(sums)):
        return
    window = watch.window(sums)
    if findings.invalid > 1:
        share = window.counts[1] / window.counts[0]
        yield "invalid", [], f"{share:.0%} of recent grains have a missing or infinite value"
    if findings.misfit > 1:
        case = _Case(card, window, findings)
        yield (
            case.swapped()
            or case.stuck()
            or case.one_feature()
            or case.units()
            or case.unexplained()
        )


class _Case:
    """Each method tries one explanation, and gives None unless it fits."""

    def __init__(self, card: Card, window: Window, findings: Findings) -> None:
        self._card, self._names, self._findings = card, card.feature_names, findings
        self._moments = moments = Moments(card.reference, window)
        self._mean, self._usual = moments.mean, np.array(card.reference.wanted.mean)
        self._mended = min(_MENDED * moments.misfits_in([moments.columns])[0], _FITS)
        self._stranger_share = window.signs[-1] / window.moments[0, 0]

    def swapped(self) -> Cause | None:
        columns = self._moments.columns
        orders = [np.argsort(self._mean)[np.argsort(np.argsort(self._usual))].tolist()]
        orders += [[{a: b, b: a}.get(c, c) for c in columns] for a, b in combinations(columns, 2)]
        misfits = self._moments.misfits_in(orders)
        if not misfits.min() < self._mended:
            return None
        names, order = self._names, orders[misfits.argmin()]
        moved = [column for column in columns if order[column] != column]
        told = ", ".join(f"{names[c]} comes in the place of {names[order[c]]}" for c in moved)
        return "swapped", moved, f"columns are swapped: {told}"

    def stuck(self) -> Cause | None:
        # Smaller units narrow a channel too, but in proportion to its reading.
        scales = np.minimum(np.abs(self._mean) / (np.abs(self._usual) + 1e-30), 1)
        rounding = 1e-6 * (np.abs(self._mean) + np.abs(self._usual))
        limits = np.square(scales * self._card.reference.stuck_below + rounding)
        columns = [c for c in self._findings.stuck if self._moments.covariance[c, c] <= limits[c]]
        readings = np.where(np.abs(self._mean) > rounding, self._mean, 0)
        told = "; ".join(f"{self._names[c]} is stuck at {readings[c]:.5g}" for c in columns)
        return ("stuck", columns, told) if columns else None

    def one_feature(self) -> Cause | None:
        if not (columns := self._suspects()):
            return None
        if len(columns) > 1:
            either = " or ".join(self._names[column] for column in columns)
            return "drift", columns, f"{either} has drifted against the other features"
        [column] = columns
        expected = self._moments.expected(column)
        if self._in_other_units(column, expected):
            return "units", columns, f"{self._against(column, expected)}: check its units"
        change = self._mean[column] / expected - 1 if expected > 0 else 0
        amount = f" by about {change:+.1%}" if abs(change) >= 0.001 else ""
        return "drift", columns, f"{self._names[column]} has drifted{amount} against the others"

    def units(self) -> Cause | None:
        columns = [
            column
            for column in self._moments.columns
            if self._in_other_units(column, self._usual[column])
            # A few wild grains move a mean too, but they make the spread far wider than it.
            and self._moments.covariance[column, column] < self._mean[column] ** 2
        ]
        told = "; ".join(self._against(column, self._usual[column]) for column in columns)
        return ("units", columns, f"{told}: check the units and the order") if columns else None

    def unexplained(self) -> Cause:
        if self._findings.strangers > 1:
            share = self._stranger_share
            return "unexplained", [], f"{share:.0%} of recent grains are like no known species"
        causes = "a new variety or species, or drift in several features"
        return "unexplained", [], f"recent grains fit no mix of the known species: {causes}"

    def _suspects(self) -> list[int]:
        """Features without which the rest fit, and, for a slight drift, whose probes answer."""
        misfits = self._moments.misfits_without
        fitting = (misfits <= _RIVAL_MISFIT * misfits.min()) & (misfits.min() < self._mended)
        if fitting.sum() == 1 and misfits.min() < self._mended / _RIVAL_MISFIT:
            return np.flatnonzero(fitting).tolist()
        taken, whole = np.zeros(len(misfits)), 0.0
        for probe, sigmas in zip(self._card.reference.probes, self._findings.sigmas, strict=True):
            if probe.feature is None:
                whole += sigmas**2
            else:
                taken[probe.feature] = max(taken[probe.feature], sigmas**2)
        answering = (taken >= _RIVAL_PROBE * taken.max()) & (taken.max() > _EXPLAINED * whole)
        if not (fitting.any() or self._findings.strangers <= 1):
            return []
        both = fitting & answering
        return np.flatnonzero(both if both.any() else fitting | answering).tolist()

    def _in_other_units(self, column: int, expected: float) -> bool:
        reading, (low, high) = self._mean[column], self._card.ranges[column]
        near = abs(expected) / _OTHER_UNITS < abs(reading) < abs(expected) * _OTHER_UNITS
        return not (near or low <= reading <= high)

    def _against(self, column: int, expected: float) -> str:
        return f"{self._names[column]} reads about {self._mean[column]:.4g}, not {expected:.4g}"
