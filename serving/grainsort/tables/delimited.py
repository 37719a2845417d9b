"""Tables of text with commas, semicolons or tabs."""

import csv
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from gzip import BadGzipFile
from itertools import islice
from pathlib import Path

import clevercsv
import polars as pl

from grainsort.tables import header, limits, text
from grainsort.tables.pieces import ROW, key, without_empty_rows
from grainsort.tables.prefetch import prefetched, two_at_a_time
from grainsort.tables.table import Table

BLOCK = 1 << 22
_SNIFFED = 1 << 13  # Characters, or as many as four rows have.


class Delimited(Table):
    def __init__(self, path: Path, *, packed: bool) -> None:
        super().__init__(path)
        self._packed = packed
        start, self.encoding = next(self._text(), (b"", "ascii"))
        head = start[: 2 * limits.ROW_BYTES].splitlines(keepends=True)[: header.SEARCHED]
        lines = [line.decode(errors="replace").rstrip("\r\n") + "\n" for line in head]
        sample = "".join(lines).replace("\0", "")
        sample = sample[: sample.find("\n", max(_SNIFFED, len(sample) // 50)) + 1 or None]
        dialect = clevercsv.Detector().detect(sample, delimiters=[",", ";", "\t"])
        self.delimiter = (dialect and dialect.delimiter) or ","

        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True)
        try:
            read = [(row, reader.line_num) for row in reader]
        except csv.Error:
            raise self.error("it is not a table, or a cell in it never ends") from None
        rows = [row for row, _ in read]
        at = self._header_among(rows)
        width = max(
            place + 1 for row in rows[at:] for place, cell in enumerate(row) if cell.strip()
        )
        self._name_columns(rows[at][:width])  # Without trailing separators.
        self._first_row = at + 2
        self._header_length = sum(map(len, head[: read[at][1]]))

    def pieces(self) -> Iterator[pl.DataFrame]:
        return self._numbered((block, None) for block in prefetched(self._blocks()))

    def excerpts(self, measured: Sequence[int], named: Sequence[int]) -> Iterator[pl.DataFrame]:
        for piece in islice(self.pieces(), 1):
            self.measurements(piece.head(), measured)  # Settles the decimal mark, as a rule.
        return self._numbered(
            two_at_a_time(
                lambda block: (block, self._plain(block, measured, named)), self._blocks()
            )
        )

    def _numbered(
        self, read: Iterable[tuple[bytes, pl.DataFrame | None]]
    ) -> Iterator[pl.DataFrame]:
        """A piece for each block: the one beside it, or else all its cells."""
        row = self._first_row
        for block, plain in read:
            piece = self._cells(block, row) if plain is None else plain.with_row_index(ROW, row)
            row += len(piece)
            self.check_size(row - self._first_row, limits.ROWS, "rows")
            yield without_empty_rows(piece) if plain is None else piece

    def _plain(
        self, block: bytes, measured: Sequence[int], named: Sequence[int]
    ) -> pl.DataFrame | None:
        """A block of plain numbers, read in one step. None if its cells need a closer look."""
        mark = self.mark
        if hidden := mark == "," and b"." in block:  # Polars would read 1.234 as a decimal.
            block = block.replace(b".", b"\0")
        number = pl.Float32() if mark else pl.Int64()  # Whole numbers need no mark.
        kinds = {at: number if at in measured else pl.String() for at in (*measured, *named)}
        with suppress(pl.exceptions.PolarsError):
            piece = self._parse(block, kinds, mark == ",")
            spare, numbers = piece[:, -1], piece.select(map(key, measured))
            maybe_empty = all(numbers.null_count().row(0)) and (
                numbers.select(pl.all_horizontal(pl.all().is_null()).any()).item()
            )
            if spare.null_count() == len(spare) and not maybe_empty:
                piece = piece.drop(spare.name)
                shown = pl.col(pl.String).str.replace_all("\0", ".", literal=True)
                return piece.with_columns(shown) if hidden else piece
        return None

    def _cells(self, block: bytes, row: int) -> pl.DataFrame:
        """Every cell of a block as text. `row` is the number of its first."""
        if text.count_lines(block) * len(self.names) > 8 * max(len(block), BLOCK):
            raise self.error("from here on, most rows are empty or cut short; delete them", row)
        try:
            piece = self._parse(block, dict.fromkeys(range(len(self.names)), pl.String()))
        except pl.exceptions.PolarsError:
            raise self._misquoted(block, row) from None
        piece, spare = piece.with_row_index(ROW, row), piece.columns[-1]
        if len(long := without_empty_rows(piece.select(ROW, spare))):
            raise self.error(
                f"it has more cells than the header's {len(self.names)}; look for a doubled or "
                "stray separator, a comma inside a cell, or a column without a name",
                long[ROW][0],
            )
        return piece.drop(spare)

    def _parse(
        self, block: bytes, kinds: Mapping[int, pl.DataType], decimal_comma: bool = False
    ) -> pl.DataFrame:
        """The columns in `kinds`, and a spare one past the last that catches rows too long."""
        spare = len(self.names)
        return pl.read_csv(
            block,
            has_header=False,
            separator=self.delimiter,
            schema={key(at): kinds.get(at, pl.String) for at in range(spare + 1)},
            columns=sorted([*kinds, spare]),
            decimal_comma=decimal_comma,
            truncate_ragged_lines=True,
            missing_columns="insert",
            extra_columns="ignore",
        )

    def _blocks(self) -> Iterator[bytes]:
        """The text below the header, cut between rows."""
        rest, skip = b"", self._header_length
        for block, _ in self._text():
            rest, skip = rest + block[skip:], max(skip - len(block), 0)
            if end := text.end_of_rows(rest):
                yield text.with_line_feeds(rest[:end])
            if len(rest := rest[end:]) > limits.ROW_BYTES and b'"' in rest:
                yield text.with_line_feeds(rest)  # Reading it finds a quote that never closes.
            self.check_size(len(rest), limits.ROW_BYTES, "bytes in a row")
        if rest:
            yield text.with_line_feeds(rest)

    def _text(self) -> Iterator[tuple[bytes, str]]:
        total, limit = 0, limits.unpacked_bytes(self.path.stat().st_size)
        try:
            for block, encoding in text.blocks(self.path, BLOCK, packed=self._packed):
                total += len(block)
                self.check_size(total, limit, "bytes unpacked, for a file of this size")
                yield block, encoding
        except UnicodeError:
            raise self.error(
                "it is not text in one encoding; save it as CSV in UTF-8, or as .xlsx"
            ) from None
        except (BadGzipFile, EOFError, zlib.error):
            raise self.error("the gzip file is cut short or damaged; copy it again") from None

    def _misquoted(self, block: bytes, row: int) -> Exception:
        edge = f"[^{self.delimiter}\r\n]"
        marks = re.finditer(f'(?<!{edge})"(?:[^"]|"")*+"(?!{edge})|(")'.encode(), block)
        stray = next((mark.start() for mark in marks if mark[1]), 0)
        return self.error(
            'a quotation mark is out of place; remove it, or write the cell as "5"" sieve"',
            row + block.count(b"\n", 0, stray),
        )
