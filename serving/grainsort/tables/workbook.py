"""Excel and OpenDocument workbooks."""

import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl
from python_calamine import CalamineError, CalamineWorkbook

from grainsort.tables import cells, header, limits
from grainsort.tables.pieces import ROW, key, without_empty_rows
from grainsort.tables.table import Table
from grainsort.tables.wording import listing, tidy


class Workbook(Table):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        try:
            sheets = self._sheets()
        except (CalamineError, zipfile.BadZipFile) as error:
            raise self.error(
                f"it cannot be opened as a workbook ({tidy(str(error))[:100]}); unpack it if it is "
                "an archive, or save just the table, without a password, as .xlsx or CSV"
            ) from None
        heads = {
            name: [list(map(_text, row)) for row in rows[: header.SEARCHED]]
            for name, rows in sheets.items()
        }
        with_data = [name for name, head in heads.items() if _has_data(head)]
        if len(with_data) > 1:
            raise self.error(
                f"several sheets hold data ({listing(with_data)}); "
                "save each sheet that you need as a file of its own"
            )
        sheet = max(with_data or sheets, key=lambda name: len(sheets[name]), default="")
        at = self._header_among(heads.get(sheet, []))
        self._name_columns(heads[sheet][at])
        columns = [_column(column[1:]) for column in zip(*sheets[sheet][at:], strict=True)]
        frame = pl.DataFrame({key(place): column for place, column in enumerate(columns)})
        self._frame = without_empty_rows(frame.with_row_index(ROW, at + 2))

    def pieces(self) -> Iterator[pl.DataFrame]:
        yield self._frame

    def _sheets(self) -> dict[str, Sequence[Sequence[object]]]:
        if zipfile.is_zipfile(self.path):
            with zipfile.ZipFile(self.path) as archive:
                unpacked = sum(member.file_size for member in archive.infolist())
            self.check_size(unpacked, limits.WORKBOOK_BYTES, "bytes in an unpacked workbook")
        sheets: dict[str, Sequence[Sequence[object]]] = {}
        area = 0
        with self.path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            for name in book.sheet_names:
                sheet = book.get_sheet_by_name(name, load_merged_cells=False)
                row, column = sheet.end or (0, 0)
                area += (row + 1) * (column + 1)
                self.check_size(area, limits.WORKBOOK_CELLS, "cells in a workbook")
                sheets[name] = sheet.to_python(skip_empty_area=False)
        return sheets


def _has_data(head: Sequence[Sequence[str]]) -> bool:
    return sum(sum(map(cells.is_number, row)) > 1 for row in head) > 1


def _column(values: Sequence[object]) -> pl.Series:
    if all(type(value) in (float, int) or value == "" for value in values):
        column = pl.Series([None if value == "" else value for value in values], dtype=pl.Float64)
        whole = column.cast(pl.Int64, strict=False)
        return whole if whole.equals(column) else column
    return pl.Series([_text(value) or None for value in values], dtype=pl.String)


def _text(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    text = repr(value).removesuffix(".0")
    # Among cells of text, a true 1.234 must not pass for a number with a thousands separator.
    return text + "0" if text[-4:-3] == "." else text
