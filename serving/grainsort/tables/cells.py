"""What a cell holds: a number with either decimal mark, a missing value, or a word."""

import re
from typing import Literal

import polars as pl

Mark = Literal[".", ","]

# Patterns are in the syntax that Python and Polars share, and match a whole, stripped cell.
MISSING = r"(?i)^(|-+|\.|\?|[+-]?nan|n/?a|<na>|null|none|#[a-z0-9/_]+[!?]|#n/[avbd]|#+)$"
_GAP = r"[ \u00a0\u202f\u2009'\u2019]"
_MINUS = "\u2212"


def _number(mark: str, other: str) -> str:
    whole = rf"([0-9]+|[1-9][0-9]{{0,2}}(([{other}]|{_GAP})[0-9]{{3}})+)"
    digits = rf"({whole}([{mark}][0-9]*)?|[{mark}][0-9]+)"
    return rf"(?i)^[+\-{_MINUS}]?({digits}(e[+-]?[0-9]+)?|inf|infinity)$"


_NUMBER = {".": _number(".", ","), ",": _number(",", ".")}


def is_number(cell: str) -> bool:
    return any(re.match(pattern, cell.strip()) for pattern in _NUMBER.values())


def is_word(cell: str) -> bool:
    return not (is_number(cell) or re.match(MISSING, cell.strip()))


def numbers(cells: pl.Series, mark: Mark) -> tuple[pl.Series, pl.Series]:
    """The cells as float64, null where there is no number, and which of those cells hold text."""
    if cells.dtype.is_numeric():
        return cells.cast(pl.Float64), pl.repeat(False, len(cells), eager=True)
    cells = cells.cast(pl.String)
    plain = cells if mark == "." else cells.str.replace(".", "_", literal=True)
    plain = plain if mark == "." else plain.str.replace(",", ".", literal=True)
    values = plain.cast(pl.Float64, strict=False)
    text = values.is_null() & cells.is_not_null()
    if text.any():  # Patterns are ten times as slow as a cast, so they see only what it left.
        places = text.arg_true()
        rest = cells.gather(places).str.strip_chars()
        bare = rest.str.replace_all(rf"{_GAP}|[{'.,'.replace(mark, '')}]", "")
        bare = bare.str.replace_many([",", _MINUS], [".", "-"])
        found = bare.cast(pl.Float64, strict=False).set(~rest.str.contains(_NUMBER[mark]), None)
        values = values.scatter(places, found)
        text = text.scatter(places, found.is_null() & ~rest.str.contains(MISSING))
    return values, text


def readings(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Which cells are numbers if the decimal mark is a point, and which if it is a comma."""
    cells = cells.str.strip_chars().fill_null("")
    return cells.str.contains(_NUMBER["."]), cells.str.contains(_NUMBER[","])
