"""Counts of labelled grains, their rates with exact intervals, and the verdict on the criteria."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from grainsort.model.card import Role
from grainsort_training.arrays import Floats, Ints

LEAST_KEPT, LEAST_REJECTED = 0.85, 0.99
"""The criteria: of all wanted grains, and of all unwanted ones but debris."""

STEP, BINS = 0.025, 2400
"""Histograms of scores have these bins, with the threshold on the middle edge."""


@dataclass(frozen=True)
class Rate:
    hits: int
    count: int

    @property
    def value(self) -> float:
        return self.hits / self.count

    def interval(self, confidence: float = 0.95) -> tuple[float, float]:
        """Clopper and Pearson's exact two-sided interval."""
        tail = (1 - confidence) / 2
        return 1 - Rate(self.count - self.hits, self.count).bound(1 - tail), self.bound(1 - tail)

    def bound(self, confidence: float) -> float:
        """The exact one-sided upper bound."""
        from scipy.special import betaincinv

        misses = self.count - self.hits
        return float(betaincinv(self.hits + 1, misses, confidence)) if misses else 1.0


@dataclass
class Outcome:
    """What became of one species' grains."""

    name: str
    role: Role
    count: int = 0
    accepted: int = 0
    invalid: int = 0
    histogram: Ints = field(default_factory=lambda: np.zeros(BINS, np.int64))
    """Of the grains inside the gate."""

    @property
    def right(self) -> Rate:
        """The share kept, if the species is wanted, and otherwise the share rejected."""
        kept = self.role == "wanted"
        return Rate(self.accepted if kept else self.count - self.accepted, self.count)


@dataclass(frozen=True)
class Figures:
    basis: str
    """Where the grains came from, such as "cross-validated"."""
    outcomes: list[Outcome]
    notes: list[str]

    def of(self, role: Role) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.role == role]

    @property
    def kept(self) -> Rate:
        return _pooled(self.of("wanted"))

    @property
    def rejected(self) -> Rate:
        return _pooled(self.of("unwanted"))

    @property
    def criteria_met(self) -> bool:
        """An invalid grain is rejected, but that is no credit to the model."""
        invalid = sum(outcome.invalid for outcome in self.of("unwanted"))
        judged = Rate(self.rejected.hits - invalid, self.rejected.count - invalid)
        return self.kept.value >= LEAST_KEPT and judged.count > 0 and judged.value >= LEAST_REJECTED

    def as_json(self) -> dict[str, Any]:
        return {
            "basis": self.basis,
            "criteria_met": self.criteria_met,
            "wanted_count": self.kept.count,
            "unwanted_count": self.rejected.count,
            "invalid_count": sum(outcome.invalid for outcome in self.outcomes),
            **_rate_json("wanted_kept", self.kept),
            **_rate_json("unwanted_rejected", self.rejected),
            "species": {
                outcome.name: {
                    "role": outcome.role,
                    "count": outcome.count,
                    "accepted_count": outcome.accepted,
                    "invalid_count": outcome.invalid,
                    **_rate_json("kept" if outcome.role == "wanted" else "rejected", outcome.right),
                }
                for outcome in self.outcomes
            },
            "notes": self.notes,
        }


def histogram(scores: Floats, threshold: float) -> Ints:
    """Bins are open below, as the threshold is. The outermost take all that lies beyond."""
    bins = np.ceil((scores - np.float32(threshold)) / STEP) + (BINS // 2 - 1)
    return np.bincount(np.clip(bins, 0, BINS - 1).astype(np.intp), minlength=BINS)


def percent(share: float) -> str:
    """To two decimals, but never rounded up to a criterion or to 100% that it does not reach."""
    shown = round(share, 4)
    missed = shown in (LEAST_KEPT, LEAST_REJECTED, 1.0) and share < shown - 1e-12
    return f"{shown - 1e-4 * missed:.2%}"


def _pooled(outcomes: Iterable[Outcome]) -> Rate:
    rates = [outcome.right for outcome in outcomes]
    return Rate(sum(rate.hits for rate in rates), sum(rate.count for rate in rates))


def _rate_json(name: str, rate: Rate) -> dict[str, Any]:
    return {name: rate.value, f"{name}_interval": rate.interval()}
