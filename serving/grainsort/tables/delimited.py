"""Tables of text with commas, semicolons or tabs."""

import csv
import io
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from gzip import BadGzipFile
from itertools import islice
from pathlib import Path

import clevercsv
import polars as pl

from grainsort.tables import header, limits, text
from grainsort.tables.table import ROW, Table, key, without_empty_rows

_HEAD = 1 << 20
_SNIFFED = 1 << 13
_PIECE_CELLS = 1 << 22


class Delimited(Table):
    def __init__(self, path: Path, *, packed: bool) -> None:
        super().__init__(path)
        self._packed = packed
        head = next(self._text(_HEAD), "")
        lines = list(islice(io.StringIO(head), header.SEARCHED))
        sample = "".join(lines).replace("\0", "")
        sample = sample[
            : sample.find("\n", max(_SNIFFED, 4 * len(sample) // header.SEARCHED)) + 1 or None
        ]
        dialect = clevercsv.Detector().detect(sample, delimiters=[",", ";", "\t"])
        self.delimiter = (dialect and dialect.delimiter) or ","
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True)
        try:
            rows, ends = [], []
            for row in reader:
                rows.append(row)
                ends.append(reader.line_num)
        except csv.Error:
            raise self.error("it is not a table, or a cell in it never ends") from None
        at = self._take_header(rows)
        while not any(
            "".join(row[len(self.names) - 1 : len(self.names)]).strip() for row in rows[at:]
        ):
            self.names.pop()  # Trailing separators.
        self._first_row = at + 2
        self._header_length = sum(map(len, lines[: ends[at]]))

    def pieces(self) -> Iterator[pl.DataFrame]:
        return self._pieces((), range(len(self.names)))

    def excerpts(self, measured: Sequence[int], named: Sequence[int]) -> Iterator[pl.DataFrame]:
        return self._pieces(measured, named)

    def _pieces(self, measured: Sequence[int], named: Sequence[int]) -> Iterator[pl.DataFrame]:
        row, spare = self._first_row, key(len(self.names))
        for block in self._blocks():
            piece = self._plain(block, measured, named) if measured else None
            complete = piece is None
            if piece is None:
                try:
                    piece = self._parse(block, (), range(len(self.names)))
                except pl.exceptions.ComputeError:
                    raise self._misquoted(block, row) from None
            piece = piece.with_row_index(ROW, row)
            row += len(piece)
            self.check_size(row - self._first_row, limits.ROWS, "rows")
            if len(long := without_empty_rows(piece.select(ROW, spare))):
                raise self.error(
                    f"it has more cells than the header's {len(self.names)}; look for a doubled "
                    "or stray separator, or a column without a name",
                    long[ROW][0],
                )
            piece = piece.drop(spare)
            yield without_empty_rows(piece) if complete else piece

    def _plain(
        self, block: str, measured: Sequence[int], named: Sequence[int]
    ) -> pl.DataFrame | None:
        """A block of plain numbers, read in one step. None if its cells need a closer look."""
        if self.mark == "," and "." in block:  # Polars would take it for a decimal point.
            return None
        with suppress(pl.exceptions.ComputeError):
            piece = self._parse(block, measured, named)
            if not piece.select(pl.all_horizontal(pl.col(pl.Float64).is_null()).any()).item():
                return piece
        return None

    def _parse(self, block: str, measured: Sequence[int], named: Sequence[int]) -> pl.DataFrame:
        """The given columns, and a spare one past the last that catches rows that are too long."""
        width = len(self.names)
        schema = {key(at): pl.Float64 if at in measured else pl.String for at in range(width + 1)}
        return pl.read_csv(
            f"{self.delimiter.join(schema)}\n{block}".encode(),
            separator=self.delimiter,
            schema=schema,
            columns=sorted({*measured, *named, width}),
            decimal_comma=bool(measured) and self.mark == ",",
            truncate_ragged_lines=True,
        )

    def _blocks(self) -> Iterator[str]:
        """The text below the header, cut between rows."""
        rest, skip, line = "", self._header_length, self._first_row
        for block in self._text():
            rest, skip = rest + block[skip:], max(skip - len(block), 0)
            end = rest.rfind("\n") + 1
            while '"' in rest and rest.count('"', 0, end) % 2:  # Inside a quoted cell.
                end = rest.rfind("\n", 0, rest.rfind('"', 0, end)) + 1
            if end:
                yield rest[:end]
            rest = rest[end:]
            if len(rest) > limits.ROW_BYTES:
                if '"' in rest:
                    yield rest
                self.check_size(len(rest), limits.ROW_BYTES, "characters in a row")
        if rest:
            yield rest + "\n"

    def _text(self, size: int = 1 << 22) -> Iterator[str]:
        total, limit = 0, limits.unpacked_bytes(self.path.stat().st_size)
        try:
            for block in text.blocks(self.path, packed=self._packed, size=size):
                total += len(block)
                self.check_size(total, limit, "bytes unpacked, for a file of this size")
                yield block
        except UnicodeError:
            raise self.error(
                "it is not text in one encoding; save it as CSV in UTF-8, or as .xlsx"
            ) from None
        except (BadGzipFile, EOFError, zlib.error):
            raise self.error("the gzip file is cut short or damaged; copy it again") from None

    def _misquoted(self, block: str, row: int) -> Exception:
        edge = f"[^{self.delimiter}\n]"
        marks = re.finditer(f'(?<!{edge})"(?:[^"]|"")*+"(?!{edge})|(")', block)
        stray = next((mark.start() for mark in marks if mark[1]), 0)
        return self.error(
            'a quotation mark is out of place; remove it, or write the cell as "5"" sieve"',
            row + block.count("\n", 0, stray),
        )
