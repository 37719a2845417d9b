"""Writing a table, whole or not at all, in the format that its name asks for."""

import gzip
import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl

from grainsort import formulas
from grainsort.errors import InputError
from grainsort.files import replacing
from grainsort.tables.cells import Mark

_SHEET_ROWS = 1_048_575


def write_table(path: str | os.PathLike[str], columns: Mapping[str, Any]) -> None:
    """Write named arrays of one length."""
    write_pieces(Path(path), list(columns), [pl.DataFrame(dict(columns))])


def check_format(path: Path, rows: int = 0) -> None:
    suffix = path.suffix.lower()
    if suffix in (".xls", ".xlsm", ".ods", ".zip", ".json", ".onnx", ".html"):
        raise InputError(f"cannot write {path}: name it .csv, .tsv, .csv.gz, .xlsx or .parquet")
    if suffix == ".xlsx" and rows > _SHEET_ROWS:
        raise InputError(
            f"cannot write {path}: a sheet holds {_SHEET_ROWS:,} rows; name it .csv or .parquet"
        )


def write_pieces(
    path: Path,
    names: Sequence[str],
    pieces: Iterable[pl.DataFrame],
    *,
    semicolons: bool = False,
    mark: Mark = ".",
) -> None:
    check_format(path)
    suffixes = [suffix.lower() for suffix in path.suffixes[-2:]]
    with replacing(path) as draft:
        if suffixes[-1:] == [".parquet"]:
            _parquet(draft, names, pieces)
        elif suffixes[-1:] == [".xlsx"]:
            _workbook(draft, names, pieces, path)
        else:
            tabs = {".tsv", ".txt", ".tab"} & set(suffixes)
            delimiter = "\t" if tabs else ";" if semicolons or mark == "," else ","
            with gzip.open(draft, "wb", 1) if ".gz" in suffixes[-1:] else draft.open("wb") as file:
                header = pl.DataFrame([[name or None for name in names]], orient="row")
                for piece in chain([header], pieces):
                    piece.with_columns(_defused(pl.col(pl.String))).write_csv(
                        file, include_header=False, separator=delimiter, decimal_comma=mark == ","
                    )


def _defused(text: pl.Expr) -> pl.Expr:
    runs = text.str.contains(formulas.FORMULA) & ~text.str.contains(formulas.SIGNED_NUMBER)
    return pl.when(runs).then("'" + text).otherwise(text).name.keep()


def _parquet(draft: Path, names: Sequence[str], pieces: Iterable[pl.DataFrame]) -> None:
    with tempfile.TemporaryDirectory(dir=draft.parent, prefix=draft.name) as folder:
        parts = []
        for piece in pieces:
            parts.append(Path(folder, f"{len(parts)}.arrow"))
            piece.columns = list(names)
            piece.write_ipc(parts[-1])
        pl.scan_ipc(parts, glob=False).sink_parquet(draft)


def _workbook(
    draft: Path, names: Sequence[str], pieces: Iterable[pl.DataFrame], path: Path
) -> None:
    import xlsxwriter

    options = {
        "constant_memory": True,
        "strings_to_formulas": False,
        "strings_to_urls": False,
    }
    with xlsxwriter.Workbook(draft, options) as book:
        sheet, count = book.add_worksheet(), 0
        sheet.write_row(0, 0, names)
        for piece in pieces:
            check_format(path, count + len(piece))
            for row in piece.iter_rows():
                count += 1
                sheet.write_row(count, 0, row)
