"""Parquet files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from grainsort.tables import limits
from grainsort.tables.table import ROW, Table, key, tidy

_PIECE_CELLS = 1 << 22


class Parquet(Table):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with self._reading():
            frame = pl.scan_parquet(path.resolve(), glob=False, hive_partitioning=False)
            schema = frame.collect_schema()
            self.check_size(len(schema), limits.COLUMNS, "columns")
            self._rows = frame.select(pl.len()).collect().item()
        self.check_size(self._rows, limits.ROWS, "rows")
        kept = [at for at, kind in enumerate(schema.dtypes()) if not kind.is_nested()]
        self.names = [tidy(schema.names()[at]) for at in kept]
        self._frame = frame.select(pl.nth(at).alias(key(to)) for to, at in enumerate(kept))

    def pieces(self) -> Iterator[pl.DataFrame]:
        return self.excerpts((), range(len(self.names)))

    def excerpts(self, measured: Sequence[int], named: Sequence[int]) -> Iterator[pl.DataFrame]:
        columns = [key(at) for at in sorted({*measured, *named})]
        frame, step = self._frame.select(columns), _PIECE_CELLS // max(len(columns), 1)
        for start in range(0, self._rows, step):
            with self._reading():
                piece = frame.slice(start, step).collect()
            yield piece.with_row_index(ROW, start + 1)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
            raise self.error("the Parquet file is cut short or damaged; copy it again") from None
