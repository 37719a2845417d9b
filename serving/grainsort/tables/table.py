"""An open table of any format: its column names, its rows in pieces, and its messages."""

import difflib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from grainsort.errors import InputError
from grainsort.names import fold
from grainsort.tables import cells, limits, marks
from grainsort.tables.header import find_header
from grainsort.tables.pieces import ROW, key
from grainsort.tables.wording import listing, quote, tidy

_SUMMARY = r"(?i)^\s*(mean|average|total|sum):?\s*$"
_FOOTER = 8


class Table(ABC):
    names: list[str]
    """One a column, empty where the header has none."""
    mark: cells.Mark | None = None
    """The decimal mark, from the first time that a number needs one."""
    delimiter = ","
    encoding = "utf-8"

    def __init__(self, path: Path) -> None:
        self.path = path

    @abstractmethod
    def pieces(self) -> Iterator[pl.DataFrame]:
        """The rows below the header, without empty ones, with every cell as it is stored."""

    def excerpts(self, measured: Sequence[int], named: Sequence[int]) -> Iterator[pl.DataFrame]:
        """The same pieces, which need hold only these columns: some formats read those faster."""
        return self.pieces()

    def find(self, name: str) -> int | None:
        found = self._places.get(fold(name), [])
        if len(found) > 1:
            places = " and ".join(str(at + 1) for at in found[:2])
            raise self.error(f"columns {places} are both named {quote(name)}; rename one")
        return found[0] if found else None

    def require(self, name: str, fix: str = "rename the column that holds it") -> int:
        if (found := self.find(name)) is not None:
            return found
        spellings = {folded: self.names[at[0]] for folded, at in self._places.items()}
        nearest = difflib.get_close_matches(fold(name), spellings, 1, cutoff=0.5)
        hint = f" (the nearest is {quote(spellings[nearest[0]])})" if nearest else ""
        raise self.error(f"there is no column {quote(name)}{hint}; {fix}. {self.columns_found()}")

    def columns_found(self) -> str:
        found = listing(filter(None, self.names))
        if len(self.names) == 1:
            return f"The only column is {found}: separate columns by commas, semicolons or tabs"
        return f"The columns are {found}"

    def measurements(self, piece: pl.DataFrame, columns: Sequence[int]) -> NDArray[np.float32]:
        """(rows, columns), NaN where a value is missing. Text is an error."""
        read = []
        for column in columns:
            values, strays = self.numbers(piece, column)
            if len(strays):
                raise self.not_a_number(piece[strays[0]], column)
            read.append(values.cast(pl.Float32))  # Past its range is infinite, hence invalid.
        return np.ascontiguousarray(pl.DataFrame(read).to_numpy())

    def numbers(self, piece: pl.DataFrame, column: int) -> tuple[pl.Series, pl.Series]:
        """A column as floats, null where there is no number, and the places that hold text."""
        written = piece[key(column)]
        if self.mark is None and cells.any_marked(written):
            self.mark = self._decimal_mark()
        return cells.numbers(written, self.mark or ".")

    def not_a_number(self, row: pl.DataFrame, column: int, other_fix: str = "") -> InputError:
        cell = str(row[key(column)][0])
        problem = "is not a number; correct it, empty the cell or delete the row"
        if cells.is_number(cell):
            mark = "comma" if self.mark == "," else "point"
            problem = f"does not fit the file's decimal {mark}s; write it with a {mark} too"
        return self.error(f"{quote(cell)} {problem}{other_fix}", row[ROW][0], column)

    def check_ending(self, last: pl.DataFrame) -> None:
        """Refuse a row of totals or means at the end of the `last` piece: it is no grain."""
        for column in last.select(pl.col(pl.String)):
            end = column.tail(_FOOTER)
            for at in end.str.contains(_SUMMARY).arg_true():
                # Seen more often, or among few rows, "average" may well be a grade.
                if (column == end[at]).sum() == 1 and len(last) > 3 * _FOOTER:
                    problem = f"{quote(end[at])} begins a summary, not a grain; delete those rows"
                    raise self.error(problem, last[ROW].tail(_FOOTER)[at])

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

    def _decimal_mark(self) -> cells.Mark:
        found = marks.decimal_mark(self.pieces(), semicolons=self.delimiter == ";")
        if isinstance(found, marks.Doubt):
            raise self.error(
                f"{quote(found.cell)} is ambiguous: it may have a decimal mark or a thousands "
                "separator, and no other number settles it; save the numbers with four decimals, "
                f"or name the decimal mark by setting {marks.SETTING} to comma or point",
                found.row,
                found.column,
            )
        return found

    def _header_among(self, rows: Sequence[Sequence[str]]) -> int:
        """Which of the first `rows` is the header."""
        self.check_size(max(map(len, rows), default=0), limits.COLUMNS, "columns")
        if not any(cell.strip() for row in rows for cell in row):
            raise self.error("the file is empty")
        if (header := find_header(rows)) is None:
            raise self.error(
                "there is no header above the numbers; add a first row that names each column"
            )
        return header

    def _name_columns(self, header: Sequence[str]) -> None:
        self.names = [tidy(cell) for cell in header]
        self._places: dict[str, list[int]] = {}
        for at, name in enumerate(self.names):
            if name:
                self._places.setdefault(fold(name), []).append(at)
