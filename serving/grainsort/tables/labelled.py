"""Whole tables of labelled grains, for training."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from grainsort.errors import InputError
from grainsort.names import fold
from grainsort.tables import limits
from grainsort.tables.formats import Paths, open_tables
from grainsort.tables.labels import Codebook, find_species, label_columns, named_column
from grainsort.tables.table import Table
from grainsort.tables.wording import listing, quote


@dataclass(frozen=True)
class Labelled:
    feature_names: list[str]
    features: NDArray[np.float32]
    """(n, features), all finite."""
    species: list[str]
    """In alphabetical order; each has a row."""
    codes: NDArray[np.int32]
    """(n,) indices into `species`."""
    groups: NDArray[np.int32] | None = None
    """(n,) indices into `group_names`."""
    group_names: Sequence[str] = ()
    label_column: str | None = None
    """None when the files' names gave the species."""
    left_out: int = 0
    """Rows with a missing value, label or group."""
    notes: Sequence[str] = ()
    """Sentences for the user about columns and species that were set aside."""


def read_labelled(
    paths: Paths,
    *,
    label: str | None = None,
    features: Sequence[str] | None = None,
    group: str | None = None,
    wanted: Sequence[str] | None = None,
) -> Labelled:
    """One table from the files, with the given `features` or else every column of numbers.

    `wanted` names species that must be there.
    """
    tables = open_tables(paths)
    labels = label_columns(tables, label)
    lots = [named_column(table, group, "--group") if group else None for table in tables]
    taken = {
        fold(table.names[column])
        for table, *columns in zip(tables, labels, lots, strict=True)
        for column in columns
        if column is not None
    }
    notes: list[str] = []
    names = _given(tables, features, taken) if features else _shared(tables, taken, notes)

    species, groups, reader = Codebook(), Codebook(), _Measurements(names, bool(features))
    label_parts, group_parts = [], []
    for table, label_at, group_at in zip(tables, labels, lots, strict=True):
        before = reader.rows
        for piece in table.pieces():
            reader.add(table, piece)
            label_parts.append(species.encode(table, piece, label_at))
            group_parts.append(groups.encode(table, piece, group_at))
        if reader.rows == before:
            raise table.error("there are no rows below the header")
    codes, group_codes = np.concatenate(label_parts), np.concatenate(group_parts)
    _check_species(tables[0], labels[0], species.names, wanted or ())

    columns = reader.columns(notes)
    if not features:
        columns = _mostly_present(columns, codes, notes)
    if not columns:
        raise tables[0].error(" ".join(["there is no column of numbers to learn from.", *notes]))
    complete = codes >= 0
    if group:
        complete &= group_codes >= 0
    for values in columns.values():
        complete &= np.isfinite(values)
    codes, species_names = _renumber(codes[complete], species.names)
    if lost := [name for name in species.names if name not in species_names]:
        raise tables[0].error(
            f"every row of {listing(lost)} lacks a value; fill them in, delete those rows, "
            "or choose other columns with --features"
        )
    group_codes, group_names = _renumber(group_codes[complete], groups.names)
    return Labelled(
        feature_names=list(columns),
        features=np.stack([values[complete] for values in columns.values()], axis=1),
        species=species_names,
        codes=codes,
        groups=group_codes if group else None,
        group_names=group_names if group else (),
        label_column=None if labels[0] is None else tables[0].names[labels[0]],
        left_out=len(complete) - len(codes),
        notes=notes,
    )


def _given(tables: Sequence[Table], features: Sequence[str], taken: set[str]) -> list[str]:
    for at, name in enumerate(features):
        if fold(name) in taken | set(map(fold, features[:at])):
            raise InputError(f"--features names {quote(name)} twice, or it is the label or group")
    found = [[table.require(name, "check --features") for name in features] for table in tables]
    return [tables[0].names[column] for column in found[0]]


def _shared(tables: Sequence[Table], taken: set[str], notes: list[str]) -> list[str]:
    """The columns that every file has."""
    spellings: dict[str, str] = {}
    for table in tables:
        for name in table.names:
            if name and fold(name) not in taken:
                spellings.setdefault(fold(name), name)
    names = list(spellings.values())
    for table in tables:
        if absent := [name for name in names if table.find(name) is None]:
            notes.append(f"Not used, being absent from {table.path}: {listing(absent)}.")
            names = [name for name in names if name not in absent]
    return names


class _Measurements:
    """Gathers columns. One that is mostly numbers is a measurement, and text in it an error."""

    def __init__(self, names: Sequence[str], required: bool) -> None:
        self.rows = 0
        self._required = required
        self._parts: dict[str, list[NDArray[np.float32]]] = {name: [] for name in names}
        self._numbers = dict.fromkeys(names, 0)
        self._strays: dict[str, InputError] = {}

    def add(self, table: Table, piece: pl.DataFrame) -> None:
        self.rows += len(piece)
        table.check_size(self.rows, limits.TRAINING_ROWS, "rows for training")
        table.check_size(self.rows * len(self._parts), limits.TRAINING_VALUES, "values to train on")
        for name, parts in self._parts.items():
            column = table.require(name)
            values, text = table.numbers(piece, column)
            parts.append(values.cast(pl.Float32).to_numpy())
            self._numbers[name] += values.count()
            if len(text) and name not in self._strays:
                other_fix = "" if self._required else ", or leave the column out with --features"
                self._strays[name] = table.not_a_number(piece[text[0]], column, other_fix)
                if self._required:
                    raise self._strays[name]

    def columns(self, notes: list[str]) -> dict[str, NDArray[np.float32]]:
        for name, stray in self._strays.items():
            if 2 * self._numbers[name] >= self.rows:
                raise stray
        if self._strays:
            notes.append(f"Not used, being text: {listing(self._strays)}.")
        names = [name for name in self._parts if name not in self._strays]
        return {name: np.concatenate(self._parts.pop(name)) for name in names}


def _mostly_present(
    columns: dict[str, NDArray[np.float32]], codes: NDArray[np.int32], notes: list[str]
) -> dict[str, NDArray[np.float32]]:
    """Without the columns whose gaps would cost a quarter of the rows, or most of a species."""
    counts = np.bincount(codes + 1)[1:]
    sparse = []
    for name, values in columns.items():
        gaps = np.bincount(codes + 1, ~np.isfinite(values))[1:]
        if gaps.sum() > max(counts.sum() / 4, 1) or (gaps > np.maximum(counts / 2, 5)).any():
            sparse.append(name)
    if sparse:
        notes.append(f"Not used, as many rows have no value there: {listing(sparse)}.")
    return {name: values for name, values in columns.items() if name not in sparse}


def _check_species(
    table: Table, column: int | None, species: Sequence[str], wanted: Sequence[str]
) -> None:
    if not species:
        raise table.error("no row has a label; fill them in, or check --label", column=column)
    if len(species) > limits.SPECIES:
        raise table.error(
            f"it has {len(species):,} different labels ({listing(species, 3)}), and the limit is "
            f"{limits.SPECIES}; name the column of species with --label",
            column=column,
        )
    try:
        find_species(wanted, sorted(species, key=fold))
    except InputError as error:
        raise table.error(f"{error}. Name the class to keep with --wanted", column=column) from None


def _renumber(codes: NDArray[np.int32], names: list[str]) -> tuple[NDArray[np.int32], list[str]]:
    """Only the names in use, in alphabetical order, so that the order of rows does not matter."""
    used = sorted(np.flatnonzero(np.bincount(codes)), key=lambda code: fold(names[code]))
    places = np.zeros(len(names), np.int32)
    places[used] = np.arange(len(used))
    return places[codes], [names[code] for code in used]
