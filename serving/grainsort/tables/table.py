"""An open table of any format: its column names, its rows in pieces, and its messages."""

import difflib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from grainsort.errors import InputError
from grainsort.names import fold
from grainsort.tables import cells, limits
from grainsort.tables.header import find_header

ROW = "row"
"""A piece's column of row numbers, as a spreadsheet shows them. The others go by `key`."""


class Table(ABC):
    names: list[str]
    """One a column, empty where the header has none."""
    delimiter = ","

    def __init__(self, path: Path) -> None:
        self.path = path

    @abstractmethod
    def pieces(self) -> Iterator[pl.DataFrame]:
        """The rows below the header, without empty ones, with every cell as it is stored."""

    def excerpts(self, measured: Sequence[int], named: Sequence[int]) -> Iterator[pl.DataFrame]:
        """Pieces that need hold only these columns, which some formats read faster."""
        return self.pieces()

    def find(self, name: str) -> int | None:
        found = [at for at, own in enumerate(self.names) if own and fold(own) == fold(name)]
        if len(found) > 1:
            places = " and ".join(str(at + 1) for at in found[:2])
            raise self.error(f"columns {places} are both named {quote(name)}; rename one")
        return found[0] if found else None

    def require(self, name: str, fix: str = "rename the column that holds it") -> int:
        if (found := self.find(name)) is not None:
            return found
        spellings = {fold(own): own for own in self.names if own}
        nearest = difflib.get_close_matches(fold(name), spellings, 1, cutoff=0.5)
        hint = f" (the nearest is {quote(spellings[nearest[0]])})" if nearest else ""
        raise self.error(
            f"there is no column {quote(name)}{hint}; {fix}. "
            f"The columns are {listing(spellings.values())}"
        )

    def measurements(self, piece: pl.DataFrame, columns: Sequence[int]) -> NDArray[np.float32]:
        """(rows, columns), NaN where a value is missing. Text is an error."""
        read = []
        for column in columns:
            values, text = cells.numbers(piece[key(column)], self.mark)
            if text.any():
                raise self.not_a_number(piece.filter(text), column)
            read.append(values.cast(pl.Float32))
        return pl.DataFrame(read).to_numpy(order="c")

    def not_a_number(self, rows: pl.DataFrame, column: int, other_fix: str = "") -> InputError:
        cell = str(rows[key(column)][0])
        fix = "correct it, empty the cell or delete the row"
        if cells.is_number(cell):
            mark = "point" if self.mark == "." else "comma"
            fix = f"the rest of the file has decimal {mark}s, so write this one with a {mark} too"
        return self.error(f"{quote(cell)} is not a number; {fix}{other_fix}", rows[ROW][0], column)

    @cached_property
    def mark(self) -> cells.Mark:
        """The decimal mark, by the vote of the first cells that can be read only one way."""
        doubt = None
        for whole in self.pieces():
            for piece in whole[:500], whole[500:]:
                votes, pointed = 0, False
                for column in range(len(self.names)):
                    if (text := piece[key(column)]).dtype != pl.String:
                        continue
                    marked = piece.filter(text.str.contains("[.,]")).select(ROW, key(column))
                    point, comma = cells.readings(marked[key(column)])
                    votes += int(point.sum() - comma.sum())
                    # 1.234 is taken at its face, but not among semicolons: those come from the
                    # countries where it can mean 1234.
                    unsure = marked.filter(point & comma)
                    if self.delimiter != ";":
                        commas = unsure[key(column)].str.contains(",")
                        pointed, unsure = pointed or not commas.all(), unsure.filter(commas)
                    if doubt is None and len(unsure):
                        doubt = (*unsure.row(0), column)
                if votes or (pointed and not doubt):
                    return "." if votes >= 0 else ","
        if doubt:
            row, cell, column = doubt
            raise self.error(
                f"{quote(cell)} is ambiguous: its mark may be a decimal mark or a thousands "
                "separator, and no other number in the file settles it; save the numbers without "
                "thousands separators and with two or four decimals",
                row,
                column,
            )
        return "."

    def error(self, problem: str, row: int | None = None, column: int | None = None) -> InputError:
        place = str(self.path)
        if row is not None:
            place += f", row {row}"
        if column is not None:
            place += f", column {quote(self.names[column]) if self.names[column] else column + 1}"
        return InputError(f"{place}: {problem}")

    def check_size(self, count: int, limit: int, unit: str) -> None:
        if count > limit:
            raise self.error(f"it is past the limit of {limit:,} {unit}; use a part of it")

    def _take_header(self, rows: Sequence[Sequence[str]]) -> int:
        """Name the columns from among the first `rows`, and say which row that was."""
        self.check_size(max(map(len, rows), default=0), limits.COLUMNS, "columns")
        if not any(cell.strip() for row in rows for cell in row):
            raise self.error("the file is empty")
        if (header := find_header(rows)) is None:
            raise self.error(
                "there is no header above the numbers; add a first row that names each column"
            )
        self.names = [tidy(cell) for cell in rows[header]]
        return header


def key(column: int) -> str:
    return f"c{column}"


def without_empty_rows(piece: pl.DataFrame) -> pl.DataFrame:
    empty = piece
    for name in piece.drop(ROW).columns:  # Hardly any row outlasts the first column.
        empty = empty.filter(empty[name].cast(pl.String).str.strip_chars().fill_null("") == "")
        if empty.is_empty():
            return piece
    return piece.filter(~pl.col(ROW).is_in(empty[ROW].implode()))


def tidy(name: str) -> str:
    """A column's or a species' name on one line, without stray spaces or invisible characters."""
    visible = "".join(char for char in name if char.isprintable() or char.isspace())
    return visible.translate({10: " ", 13: " ", 9: " "}).strip()


def quote(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listing(names: Iterable[str], most: int = 30) -> str:
    quoted = list(map(quote, names))
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest
