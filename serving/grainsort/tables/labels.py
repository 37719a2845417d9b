"""Which column is the label, and which species each of its cells names."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from grainsort.errors import InputError
from grainsort.names import fold
from grainsort.tables import cells
from grainsort.tables.header import LABELS
from grainsort.tables.pieces import key
from grainsort.tables.table import Table
from grainsort.tables.wording import listing, quote, tidy

FILE_NAME = "filename"
"""Stands for each file's name, as a label or a group, where no column is called so."""


def label_columns(tables: Sequence[Table], label: str | None) -> list[int | None]:
    """Each table's label column; None where its file's name is the species."""
    if label is not None:
        return [named_column(table, label, "--label") for table in tables]
    columns = list(map(_usual_column, tables))
    if None not in columns or (len(tables) > 1 and set(columns) == {None}):
        return columns
    table = tables[columns.index(None)]
    raise table.error(
        f"there is no label column (one named {', '.join(LABELS[:-1])} or {LABELS[-1]}); name it "
        "with --label, or give an unlabelled file for each species, such as wheat.csv "
        f"rye.csv. {table.columns_found()}"
    )


def named_column(table: Table, name: str, option: str) -> int | None:
    if fold(name) == FILE_NAME and table.find(name) is None:
        return None
    return table.require(name, f"rename the column, or check {option}")


def _usual_column(table: Table) -> int | None:
    found = [column for name in LABELS if (column := table.find(name)) is not None]
    if len(found) > 1:
        raise table.error(
            f"the label could be any of the columns {listing(table.names[at] for at in found)}; "
            "choose one with --label"
        )
    return found[0] if found else None


class Codebook:
    """Numbers the names in a column as they appear, one code for all spellings of a name."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self._codes: dict[str, int] = {}
        self._spellings: dict[str, int] = {}

    def encode(self, table: Table, piece: pl.DataFrame, column: int | None) -> NDArray[np.int32]:
        """A code a row, -1 where the name is missing. No column: the file's name."""
        if column is None:
            stem = table.path.with_suffix("") if table.path.suffix.lower() == ".gz" else table.path
            return np.full(len(piece), self._code(stem.stem), np.int32)
        written = piece[key(column)].cast(pl.String).fill_null("")
        places = written.cast(pl.Enum(list(self._spellings)), strict=False)
        if places.has_nulls():
            new = written.filter(places.is_null()).value_counts(name="n")
            # The commonest spelling of a name is the one that is shown.
            for cell in new.sort("n", key(column), descending=[True, False])[:, 0]:
                self._spellings[cell] = self._code(cell)
            places = written.cast(pl.Enum(list(self._spellings)))
        return np.array(list(self._spellings.values()), np.int32).take(
            places.to_physical().to_numpy()
        )

    def _code(self, cell: str) -> int:
        name = _spelling(cell)
        if re.match(cells.MISSING, name):
            return -1
        code = self._codes.setdefault(fold(name).rstrip(".,;"), len(self.names))
        if code == len(self.names):
            self.names.append(name)
        return code


def _spelling(cell: str) -> str:
    """Tidied, unquoted, and 1 for the 1.0 that a column of numbers may have become."""
    return re.sub(r"""^(-?\d+)[.,]0+$|^(["'])(.*)\2$""", r"\1\3", tidy(cell))


def find_species(names: Iterable[str], species: Sequence[str]) -> list[int]:
    """Where each of `names` stands in `species`, whatever its case or spacing; each place once."""
    places = {fold(name): at for at, name in enumerate(species)}
    found = []
    for name in names:
        if (at := places.get(fold(_spelling(name)))) is None:
            raise InputError(
                f"no grain is labelled {quote(name)}; the classes found are {listing(species)}"
            )
        found.append(at)
    return list(dict.fromkeys(found))
