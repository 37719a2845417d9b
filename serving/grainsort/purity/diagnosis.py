"""Putting a name to a faulty window: what went wrong, and with which feature."""

from itertools import combinations

import numpy as np

from grainsort.model.card import Card
from grainsort.purity.arrays import Floats
from grainsort.purity.assessment import Alarm, AlarmKind
from grainsort.purity.evidence import Evidence
from grainsort.purity.fitting import amounts
from grainsort.purity.watch import Findings, Watch, Window

Cause = tuple[AlarmKind, list[int], str]
"""The kind, the features to blame and the message."""

_MENDED = 0.25  # An explanation must leave at most this share of the misfit,
_FITS = 1.0  # and no more misfit than this.
_OTHER_UNITS = 2.0  # A reading this many times too high or too low is no drift.


def alarms(card: Card, evidence: Evidence) -> tuple[list[Alarm], list[Alarm]]:
    """The alarms raised, each cause once; and those that the unfinished window would add."""
    watch, known = Watch(card.reference), set[tuple[object, ...]]()

    def new(grain_count: int, sums: Floats) -> list[Alarm]:
        found, findings = [], watch.judge(sums)
        for kind, columns, message in (
            _causes(card, watch.window(sums), findings) if findings else []
        ):
            if (kind, *columns) not in known:
                known.add((kind, *columns))
                names = [card.feature_names[column] for column in columns]
                found.append(
                    Alarm(kind=kind, features=names, message=message, grain_count=grain_count)
                )
        return found

    raised = [alarm for fault in evidence.faults for alarm in new(*fault)]
    return raised, new(evidence.grain_count, evidence.latest)


def _causes(card: Card, window: Window, findings: Findings) -> list[Cause]:
    causes: list[Cause] = []
    if findings.invalid > 1:
        share = window.counts[1] / window.counts[0]
        causes.append(
            ("invalid", [], f"{share:.0%} of recent grains have a missing or infinite value")
        )
    if findings.misfit > 1:
        moments = _Moments(card, window)
        causes.append(
            moments.stuck(findings.stuck)
            or moments.swapped()
            or moments.one_feature()
            or moments.units()
            or _unexplained(window, findings)
        )
    return causes


def _unexplained(window: Window, findings: Findings) -> Cause:
    if findings.strangers > 1:
        share = window.signs[-1] / window.moments[0, 0]
        return (
            "unexplained",
            [],
            f"{share:.0%} of recent grains are like no known species",
        )
    return (
        "unexplained",
        [],
        (
            "recent grains fit no mix of the species that the model knows: a new variety or species, "
            "or drift in several features"
        ),
    )


class _Moments:
    """A window's means and covariances, to be held against mixes of the species' own."""

    def __init__(self, card: Card, window: Window) -> None:
        self._card, self._names = card, card.feature_names
        moments, clouds = window.moments / window.moments[0, 0], card.reference.clouds
        self._mean = moments[0, 1:] + card.reference.wanted.mean
        self._covariance = moments[1:, 1:] - np.outer(moments[0, 1:], moments[0, 1:])
        self._means = np.array([cloud.mean for cloud in clouds])
        roots = np.linalg.pinv([cloud.whitener for cloud in (*clouds, card.reference.wanted)])
        *self._covariances, self._wanted = roots @ roots.transpose(0, 2, 1)
        self._all = list(range(len(self._mean)))
        self._misfit = self._fit([self._all], [self._all])[0][0]

    def stuck(self, columns: list[int]) -> Cause | None:
        # Smaller units narrow a channel too, but in proportion to its reading.
        usual = np.abs(self._card.reference.wanted.mean) + 1e-30
        scales = np.clip(np.abs(self._mean) / usual, 1e-5, 1)
        limits = np.square(scales * self._card.reference.stuck_below) + 1e-12 * self._mean**2
        columns = [c for c in columns if self._covariance[c, c] < limits[c] + 1e-13 * usual[c] ** 2]
        told = "; ".join(f"{self._names[c]} is stuck at {self._reading(c):.4g}" for c in columns)
        return ("stuck", columns, told) if columns else None

    def swapped(self) -> Cause | None:
        by_size = np.argsort(self._mean)[np.argsort(np.argsort(self._card.reference.wanted.mean))]
        orders = [by_size.tolist()]
        for a, b in combinations(self._all, 2):
            orders.append([{a: b, b: a}.get(column, column) for column in self._all])
        misfits, _ = self._fit(orders, [self._all] * len(orders))
        order = orders[misfits.argmin()]
        if not self._mends(misfits.min()):
            return None
        moved = [column for column in self._all if order[column] != column]
        told = ", ".join(
            f"{self._names[c]} comes in the place of {self._names[order[c]]}" for c in moved
        )
        return "swapped", moved, f"columns are swapped: {told}"

    def one_feature(self) -> Cause | None:
        """The feature without which the rest fit."""
        rests = [[other for other in self._all if other != column] for column in self._all]
        misfits, mixes = self._fit(rests, rests)
        column = int(misfits.argmin())
        if not self._mends(misfits[column]):
            return None
        mix, rest = mixes[:, column] / max(mixes[:, column].sum(), 1e-300), rests[column]
        mean, covariance = mix @ self._means, np.tensordot(mix, self._covariances, 1)
        slopes = np.linalg.lstsq(covariance[np.ix_(rest, rest)], covariance[rest, column])[0]
        usual = mean[column] + slopes @ (self._mean - mean)[rest]
        name, reading = self._names[column], self._mean[column]
        if _in_other_units(reading, usual, self._card.ranges[column]):
            return "units", [column], f"{self._against(column, usual)}: are its units wrong?"
        change = (
            f" by {reading / usual - 1:+.1%}"
            if usual > 0 and abs(reading / usual - 1) > 0.001
            else ""
        )
        return "drift", [column], f"{name} has drifted{change} against the other features"

    def units(self) -> Cause | None:
        usual, ranges = self._card.reference.wanted.mean, self._card.ranges
        columns = [c for c in self._all if _in_other_units(self._mean[c], usual[c], ranges[c])]
        # A few wild grains also move a mean, but they make the spread far wider than it.
        columns = [c for c in columns if self._covariance[c, c] < self._mean[c] ** 2]
        told = "; ".join(self._against(column, usual[column]) for column in columns)
        return (
            ("units", columns, f"{told}: are the units or the column order wrong?")
            if columns
            else None
        )

    def _reading(self, column: int) -> float:
        spread = float(np.sqrt(self._wanted[column, column]))
        return 0.0 if abs(self._mean[column]) < 1e-6 * spread else float(self._mean[column])

    def _against(self, column: int, usual: float) -> str:
        return f"{self._names[column]} reads about {self._mean[column]:.4g}, not {usual:.4g}"

    def _mends(self, misfit: float) -> bool:
        return bool(misfit < min(_MENDED * self._misfit, _FITS))

    def _fit(self, seen: list[list[int]], known: list[list[int]]) -> tuple[Floats, Floats]:
        """For each pair of column lists, the misfit of the best mix, and that mix."""
        parts, wholes = [], []
        for ours, theirs in zip(seen, known, strict=True):
            own, block = self._covariance[np.ix_(ours, ours)], np.ix_(theirs, theirs)
            scale = _whitener(own + self._wanted[block])
            offsets = (self._means[:, theirs] - self._mean[ours]) @ scale.T
            spreads = [scale @ covariance[block] @ scale.T for covariance in self._covariances]
            parts.append([_flat(*each) for each in zip(offsets, spreads, strict=True)])
            wholes.append(_flat(np.zeros(len(ours)), scale @ own @ scale.T))
        part, whole = np.moveaxis(np.array(parts), 0, -1), np.array(wholes).T
        mixes = amounts(part, whole)
        return ((np.einsum("scp,sp->cp", part, mixes) - whole) ** 2).sum(axis=0), mixes


def _flat(mean: Floats, covariance: Floats) -> Floats:
    """Moments as one vector, weighted by how well each is known. The first ties the total to 1."""
    flat = np.concatenate([[3], 2 * mean, (covariance + np.outer(mean, mean)).ravel()])
    return np.asarray(flat.clip(-1e50, 1e50))


def _whitener(covariance: Floats) -> Floats:
    spreads = np.sqrt(np.abs(covariance.diagonal())) + 1e-30
    variances, axes = np.linalg.eigh(covariance / np.outer(spreads, spreads))
    return np.asarray((axes / np.sqrt(np.maximum(variances, 1e-9))).T / spreads)


def _in_other_units(reading: float, usual: float, known: tuple[float, float]) -> bool:
    outside = not known[0] <= reading <= known[1]
    return outside and not abs(usual) / _OTHER_UNITS < abs(reading) < abs(usual) * _OTHER_UNITS
