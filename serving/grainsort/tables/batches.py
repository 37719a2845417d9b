"""A table as a stream of grains for a model, one a row, in bounded memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from grainsort.names import fold
from grainsort.tables import limits
from grainsort.tables.formats import Paths, open_tables
from grainsort.tables.labels import USUAL, Codebook, label_columns
from grainsort.tables.table import Table


@dataclass(frozen=True)
class Batch:
    features: NDArray[np.float32]
    """(n, features), NaN where a value is missing."""
    species: list[str]
    """All that were seen so far: a code means the same in every batch."""
    codes: NDArray[np.int32]
    """(n,) indices into `species`, -1 where there is no label."""


def scan(
    paths: Paths, feature_names: Sequence[str], *, labelled: bool = False, label: str | None = None
) -> Iterator[Batch]:
    """Every row of the files, in order. `label` is the column that the model was trained with."""
    tables = open_tables(paths)
    features = [feature_columns(table, feature_names) for table in tables]
    labels = _label_columns(tables, label) if labelled else [None] * len(tables)
    species = Codebook()
    for table, columns, column in zip(tables, features, labels, strict=True):
        rows = 0
        for piece in table.excerpts(columns, [] if column is None else [column]):
            codes = np.full(len(piece), -1, np.int32)
            if labelled:
                codes = species.encode(table, piece, column)
                table.check_size(len(species.names), limits.SPECIES, "different labels")
            if len(piece):
                yield Batch(table.measurements(piece, columns), list(species.names), codes)
            rows += len(piece)
        if not rows:
            raise table.error("there are no rows below the header")


def feature_columns(table: Table, feature_names: Sequence[str]) -> list[int]:
    fix = "the model needs it, so add it or rename the column that holds it"
    return [table.require(name, fix) for name in feature_names]


def _label_columns(tables: Sequence[Table], label: str | None) -> list[int | None]:
    """The model's label column; failing that, whatever training would take for the label."""
    by_name = label is None or len(tables) > 1
    absent = label is not None and any(table.find(label) is None for table in tables)
    if absent and label is not None and fold(label) in USUAL:
        label = None
    return label_columns(tables, label, by_name=by_name)
