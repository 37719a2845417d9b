"""Whether a table's decimal mark is a point or a comma."""

import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import polars as pl

from grainsort.errors import InputError
from grainsort.tables.cells import Mark, readings
from grainsort.tables.pieces import ROW, key

SETTING = "GRAINSORT_DECIMAL"
"""The environment variable that settles what a file does not."""

_NAMED: dict[str, Mark] = {"point": ".", "comma": ","}
_VOTERS = 2_000
_PATIENCE = 100_000  # Rows below a doubtful cell in which something must settle it.


class Doubt(NamedTuple):
    """A cell such as 1,234 that can be read both ways."""

    row: int
    cell: str
    column: int


def decimal_mark(pieces: Iterable[pl.DataFrame], *, semicolons: bool) -> Mark | Doubt:
    """By the vote of the first cells that can be read only one way.

    1.234 is taken at its face, but not among semicolons: those come from the countries where it
    can mean 1234.
    """
    doubt = None
    for part in _parts(pieces):
        votes, pointed = 0, False
        for column in range(part.width - 1):
            if (cells := part[key(column)]).dtype != pl.String:
                continue
            marked = part.select(ROW, cells.name).filter(cells.str.contains("[.,]"))
            point, comma = readings(marked[cells.name])
            votes += int(point.sum()) - int(comma.sum())
            unsure = marked.filter(point & comma)
            if not semicolons:
                commas = unsure[cells.name].str.contains(",")
                pointed, unsure = pointed or not commas.all(), unsure.filter(commas)
            if doubt is None and len(unsure):
                doubt = Doubt(unsure[0, 0], unsure[0, 1], column)
        if votes or (pointed and not doubt):
            return "." if votes >= 0 else ","
        if doubt and part[ROW][-1] > doubt.row + _PATIENCE:
            break
    return (_stated() or doubt) if doubt else "."


def _parts(pieces: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    for piece in pieces:
        yield from filter(len, [piece[:_VOTERS], piece[_VOTERS:]])


def _stated() -> Mark | None:
    if (name := os.environ.get(SETTING, "")) and name.lower() not in _NAMED:
        raise InputError(f"{SETTING} must be point or comma, not {name!r}")
    return _NAMED.get(name.lower())
