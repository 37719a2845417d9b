"""Many lots at once: as lines for the terminal, and as CSV."""

import csv
import io
from collections.abc import Sequence
from datetime import datetime

from rich.cells import cell_len

from grainsort.formulas import defuse
from grainsort.lots.lot import Lot
from grainsort.purity.assessment import Interval
from grainsort.purity.terms import Limit
from grainsort.reports import wording
from grainsort.reports.text import printable

_INTERVALS = ("purity", "seeds_per_500g", "contamination", "wanted_lost")
_PLAIN = (
    *("id", "state", "opened_at", "closed_at", "grain_count", "accepted_count", "rejected_count"),
    *("invalid_count", "yield_fraction", "withheld", "ungraded", "saved", "model_sha256", "note"),
)
_COLUMNS = (
    *_PLAIN[:9],
    *(f"{name}_{end}" for name in _INTERVALS for end in Interval.__struct_fields__),
    *("covers", "limit_per_500g", "grade", "lab_pass_chance", "alarms"),
    *("thousand_kernel_weight_g", "weight_assumed", "expected_species"),
    *_PLAIN[9:],
)


def as_text(lots: Sequence[Lot]) -> str:
    """Padded by hand: a Rich table of 10,000 lots takes many seconds to lay out."""
    if not lots:
        return "There are no lots yet."
    header, rows = wording.LIST_HEADER, [wording.listed(lot) for lot in lots]
    columns = []
    for title, cells in zip(header, zip(*rows, strict=True), strict=True):
        column = [title, *map(printable, cells)]
        widths = [len(cell) if cell.isascii() else cell_len(cell) for cell in column]
        gaps = (" " * (widest - width) for widest in [max(widths)] for width in widths)
        pairs = zip(gaps, column, strict=True)
        columns.append(
            [gap + cell if title in wording.NUMERIC else cell + gap for gap, cell in pairs]
        )
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))


def as_csv(lots: Sequence[Lot]) -> str:
    """Rates are fractions, times are UTC, and a figure that cannot be stated is empty."""
    text = io.StringIO()
    writer = csv.DictWriter(text, _COLUMNS)
    writer.writeheader()
    writer.writerows({name: _cell(value) for name, value in _fields(lot).items()} for lot in lots)
    return text.getvalue()


def _fields(lot: Lot) -> dict[str, object]:
    terms, fields = lot.terms, {name: getattr(lot, name) for name in _PLAIN}
    for name in _INTERVALS:
        if interval := getattr(lot, name):
            fields |= {
                f"{name}_{end}": getattr(interval, end) for end in Interval.__struct_fields__
            }
    return fields | {
        "covers": ", ".join(lot.covers),
        "limit_per_500g": terms.limit and Limit.parse(terms.limit).per_500g,
        "grade": lot.grade and lot.grade.verdict,
        "lab_pass_chance": lot.grade and lot.grade.lab_pass_chance,
        "alarms": ". ".join(alarm.message for alarm in lot.alarms),
        "thousand_kernel_weight_g": terms.weight_g,
        "weight_assumed": terms.thousand_kernel_weight_g is None,
        "expected_species": ", ".join(terms.expected_species),
    }


def _cell(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds")
    return defuse(value) if isinstance(value, str) else value
