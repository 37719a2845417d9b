"""What can be said of a lot beyond its counts. purity.proto explains each field."""

from typing import Literal, Self

from msgspec import Struct, structs

Verdict = Literal["meets", "fails", "cannot tell"]
Remedy = Literal["a longer run", "more reference kernels", "both", "neither"]
AlarmKind = Literal["invalid", "stuck", "drift", "units", "swapped", "unexplained"]


class Interval(Struct, frozen=True):
    """An estimate with its 95% interval."""

    estimate: float
    low: float
    high: float


class Contaminant(Struct, frozen=True, kw_only=True):
    species: str
    debris: bool = False
    share: Interval


class Grade(Struct, frozen=True, kw_only=True):
    verdict: Verdict
    limit_per_500g: float
    lab_pass_chance: float
    settled_by: Remedy | None = None
    covers: list[str] = []


class Stricter(Struct, frozen=True, kw_only=True):
    """The same lot, had it been sorted at a higher threshold."""

    threshold: float
    yield_fraction: float
    purity: Interval
    seeds_per_500g: Interval
    verdict: Verdict


class Alarm(Struct, frozen=True, kw_only=True):
    kind: AlarmKind
    features: list[str] = []
    message: str
    grain_count: int


class Stretch(Struct, frozen=True, kw_only=True):
    """The grains between two marks of a lot's history."""

    grain_count: int
    yield_fraction: float
    seeds_per_500g: float | None = None


class Assessment(Struct, frozen=True, kw_only=True):
    purity: Interval | None = None
    seeds_per_500g: Interval | None = None
    covers: list[str] = []
    withheld: str | None = None
    grade: Grade | None = None
    ungraded: str | None = None
    alarms: list[Alarm] = []
    contamination: Interval | None = None
    contaminants: list[Contaminant] = []
    wanted_lost: Interval | None = None
    stricter: list[Stricter] = []
    history: list[Stretch] = []
    basis: str | None = None

    def headline(self) -> Self:
        """The part that a list of lots shows."""
        return structs.replace(self, contaminants=[], stricter=[], history=[], basis=None)
