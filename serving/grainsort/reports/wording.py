"""A lot in words, the same for the terminal, the report and the monitor."""

import math
from datetime import datetime
from typing import Literal, NamedTuple

from grainsort.lots.lot import Lot
from grainsort.purity.assessment import Interval, Remedy, Verdict
from grainsort.purity.terms import PRESETS, Limit, Terms

Tone = Literal["good", "bad", "unsure", "plain"]
Rows = list[tuple[str, ...]]

TONES: dict[Verdict, Tone] = {"meets": "good", "fails": "bad", "cannot tell": "unsure"}
STRICTER_HEADER = ("Threshold", "Yield", "Purity", "Seeds per 500 g", "Grade")
LIST_HEADER = ("Lot", "State", "Opened", "Grains", "Yield", "Seeds per 500 g", "Grade", "Covers")
NUMERIC = {"Grains", "Yield"}
UNSAVED = "Not saved: the disk refuses writes, and the latest counts are only in memory."

_REMEDIES: dict[Remedy, str] = {
    "a longer run": "A longer run would settle it.",
    "more reference kernels": "More reference kernels would settle it; a longer run would not.",
    "both": "It would take both a longer run and more reference kernels to settle it.",
    "neither": "The estimate is too near the limit for a longer run or more reference kernels to "
    "settle it.",
}


class Headline(NamedTuple):
    tone: Tone
    title: str
    lines: list[str]


def headline(lot: Lot) -> Headline:
    if lot.alarms:
        lines = [f"At {alarm.grain_count:,} grains: {alarm.message}" for alarm in lot.alarms]
        return Headline("bad", "Alarm: no purity or grade", lines)
    if not lot.purity:
        title = "No purity yet" if lot.state == "open" else "No purity"
        return Headline("plain", title, [_sentence(lot.withheld), f"No grade: {lot.ungraded}."])
    if not (grade := lot.grade):
        return Headline("plain", "No grade", [_sentence(lot.ungraded)])
    lines = [
        f"Limit: {limit(lot.terms)}, counting {names(grade.covers)} only.",
        "An estimate, not a certificate. "
        f"Chance that a laboratory sample passes: {chance(grade.lab_pass_chance)}.",
    ]
    if grade.settled_by:
        lines.append(_REMEDIES[grade.settled_by])
    title = "Cannot tell" if grade.settled_by else f"{grade.verdict.capitalize()} the limit"
    return Headline(TONES[grade.verdict], title, lines)


def standing(lot: Lot) -> str:
    """The headline in a word or two."""
    return "alarm" if lot.alarms else lot.grade.verdict if lot.grade else "none"


def listed(lot: Lot) -> tuple[str, ...]:
    """A row under `LIST_HEADER`."""
    return (
        lot.id,
        lot.state if lot.saved else f"{lot.state}, not saved",
        moment(lot.opened_at),
        f"{lot.grain_count:,}",
        "" if lot.yield_fraction is None else f"{lot.yield_fraction:.1%}",
        seeds(lot.seeds_per_500g) if lot.seeds_per_500g else "",
        standing(lot),
        ", ".join(lot.covers),
    )


def facts(lot: Lot) -> Rows:
    rows = [
        ("Opened", moment(lot.opened_at)),
        ("Closed", moment(lot.closed_at) if lot.closed_at else "not yet"),
        ("Note", lot.note),
        ("Limit", limit(lot.terms) if lot.terms.limit and not lot.grade else ""),
        ("Expected species", names(lot.terms.expected_species)),
        ("Thousand-kernel weight", weight(lot.terms)),
    ]
    return [row for row in rows if row[1]]


def counts(lot: Lot) -> Rows:
    parts = f"{lot.accepted_count:,} accepted, {lot.rejected_count:,} rejected"
    rows: Rows = [("Grains", f"{lot.grain_count:,}: {parts}, {lot.invalid_count:,} invalid")]
    return rows if lot.yield_fraction is None else [*rows, ("Yield", f"{lot.yield_fraction:.1%}")]


def estimates(lot: Lot) -> Rows:
    """Each with its 95% interval."""
    rows: Rows = []
    if lot.purity and lot.seeds_per_500g:
        rows.append(("Purity of accepted grain", purity(lot.purity)))
        rows.append(("Other seeds per 500 g", seeds(lot.seeds_per_500g)))
    if lot.wanted_lost:
        rows.append(("Wanted grain lost", share(lot.wanted_lost, 1)))
    if lot.contamination:
        rows.append(("Feed contamination", share(lot.contamination, 2)))
        for each in lot.contaminants:
            rows.append((f"  {each.species}{' (debris)' * each.debris}", share(each.share, 2)))
        rows.append(("Species covered", f"{names(lot.covers)}; any other can pass unseen"))
    return rows


def stricter(lot: Lot) -> Rows:
    return [
        (
            f"{each.threshold:.2f}",
            f"{each.yield_fraction:.1%}",
            purity_figure(each.purity.estimate),
            seeds(each.seeds_per_500g),
            each.verdict,
        )
        for each in lot.stricter
    ]


def limit(terms: Terms) -> str:
    parsed, spelt = Limit.parse(terms.limit or ""), (terms.limit or "").strip().casefold()
    text = f"{parsed.seeds:g} seed{'s' * (parsed.seeds != 1)} in {parsed.grams:,g} g"
    if spelt in PRESETS:
        return f"{text} ({spelt} seed)"
    return text if parsed.grams == 500 else f"{text} ({parsed.per_500g:g} per 500 g)"


def weight(terms: Terms) -> str:
    return f"{terms.weight_g:g} g{'' if terms.thousand_kernel_weight_g else ' (assumed)'}"


def purity(interval: Interval) -> str:
    return f"{purity_figure(interval.estimate)} ({purity_ends(interval)})"


def purity_ends(interval: Interval) -> str:
    return _ends(interval, 100, 3, "%")


def purity_figure(estimate: float) -> str:
    """Rounded down, so that no lot reads as purer than it is."""
    return f"{math.floor(round(estimate * 1e5, 6)) / 1e3:.3f}%"


def seeds(interval: Interval) -> str:
    return f"{interval.estimate:,.1f} ({seed_ends(interval)})"


def seed_ends(interval: Interval) -> str:
    return _ends(interval, 1, 1)


def share(interval: Interval, digits: int) -> str:
    return f"{interval.estimate:.{digits}%} ({_ends(interval, 100, digits, '%')})"


def chance(fraction: float) -> str:
    return "under 1%" if fraction < 0.01 else "over 99%" if fraction > 0.99 else f"{fraction:.0%}"


def names(species: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(species[:-1]), *species[-1:]]))


def moment(at: datetime) -> str:
    return f"{at.astimezone():%Y-%m-%d %H:%M %Z}"


def _ends(interval: Interval, scale: int, digits: int, unit: str = "") -> str:
    """Rounded outwards, so that the ends never seem to be on the other side of a limit."""
    step = 10**digits
    low = math.floor(round(interval.low * scale * step, 6)) / step
    high = math.ceil(round(interval.high * scale * step, 6)) / step
    return f"{low:,.{digits}f} to {high:,.{digits}f}{unit}"


def _sentence(text: str | None) -> str:
    return f"{text[0].upper()}{text[1:]}." if text else ""
