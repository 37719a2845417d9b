"""A table through a sorter, and out again with a verdict on each row."""

import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl

from grainsort.errors import GrainsortError
from grainsort.model.verdicts import Grains, Verdicts
from grainsort.tables.batches import feature_columns, grains_of
from grainsort.tables.formats import open_table
from grainsort.tables.pieces import ROW, key
from grainsort.tables.prefetch import prefetched
from grainsort.tables.table import Table
from grainsort.tables.writing import Style, check_format, unused_name, write_pieces

Classify = Callable[[Iterable[Grains]], Iterator[Verdicts]]

_VERDICTS = pl.Series("verdict", ["rejected", "accepted", "invalid"])


@dataclass
class Counts:
    grain_count: int = 0
    accepted_count: int = 0
    rejected_count: int = 0
    invalid_count: int = 0

    def add(self, verdicts: Verdicts) -> Verdicts:
        self.grain_count += len(verdicts)
        self.accepted_count += int(np.count_nonzero(verdicts.accepted))
        self.invalid_count += int(np.count_nonzero(verdicts.invalid))
        self.rejected_count = self.grain_count - self.accepted_count - self.invalid_count
        return verdicts


def replay(
    path: Path,
    feature_names: Sequence[str],
    classify: Classify,
    out: Path | None = None,
    *,
    into_lot: bool = False,
) -> Counts:
    """Sort every row. A lot's counts are for good, so it gets no grain until all are read."""
    table = open_table(path)
    columns = feature_columns(table, feature_names)
    grains: Iterator[Grains] = (features for _, features in grains_of(table, columns))
    if into_lot or (out and out.suffix.lower() == ".xlsx"):  # A sheet is slow to overfill.
        grains = _held_back(grains, out)
    counts = Counts()
    verdicts = map(counts.add, classify(grains))
    try:
        if out:
            _write(out, table, columns, prefetched(verdicts))
        else:
            deque(verdicts, maxlen=0)
    except GrainsortError as error:
        if not (into_lot and counts.grain_count):
            raise
        raise GrainsortError(
            f"{error}. The lot already counts at least {counts.grain_count:,} of the table's "
            "grains, so sort it again into a new lot"
        ) from None
    return counts


def _held_back(grains: Iterable[Grains], out: Path | None) -> Iterator[Grains]:
    with tempfile.TemporaryFile() as spool:
        sizes = []
        for batch in grains:
            np.save(spool, batch)
            sizes.append(len(batch))
        if out:
            check_format(out, sum(sizes))
        spool.seek(0)
        for _ in sizes:
            yield np.load(spool)


def _write(out: Path, table: Table, columns: Sequence[int], verdicts: Iterator[Verdicts]) -> None:
    first = next(verdicts)  # Reading its grains has settled the decimal mark.
    semicolons = table.delimiter == ";"
    style = Style(
        semicolons=semicolons,
        mark=table.mark or ("," if semicolons else "."),
        bom=table.encoding not in ("ascii", "utf-8"),
        harmless=[*map(key, columns), _VERDICTS.name],
    )
    typed = columns if out.suffix.lower() == ".parquet" else ()
    names = [*table.names, *(unused_name(name, table.names) for name in ("verdict", "score"))]
    write_pieces(out, names, prefetched(_joined(table, chain([first], verdicts), typed)), style)


def _joined(
    table: Table, verdicts: Iterator[Verdicts], typed: Sequence[int]
) -> Iterator[pl.DataFrame]:
    """The table's own cells, with its `typed` columns as numbers, beside their verdicts."""
    changed = table.error("it changed while it was being read; sort a copy of it")
    for piece in filter(len, table.pieces()):
        if (own := next(verdicts, None)) is None or len(own) != len(piece):
            raise changed
        yield piece.drop(ROW).with_columns(
            *(table.numbers(piece, column)[0].alias(key(column)) for column in typed),
            _VERDICTS.gather(own.accepted + 2 * own.invalid.astype(np.uint32)),
            pl.Series("score", own.scores, nan_to_null=True),
        )
    if next(verdicts, None) is not None:
        raise changed
