"""Opening a table by what the file holds: ImageJ's ".xls" is text."""

import os
from collections.abc import Iterable
from pathlib import Path

from grainsort.errors import InputError
from grainsort.tables import limits
from grainsort.tables.delimited import Delimited
from grainsort.tables.parquet import Parquet
from grainsort.tables.table import Table
from grainsort.tables.workbook import Workbook

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


def open_table(path: Path) -> Table:
    if not path.is_file():
        problem = "it is not an ordinary file" if path.exists() else "there is no such file"
        raise InputError(f"cannot read {path}: {problem}")
    if path.stat().st_size > limits.FILE_BYTES:
        raise InputError(f"{path}: it is past the limit of {limits.FILE_BYTES:,} bytes; split it")
    with path.open("rb") as file:
        signature = file.read(4)
    if signature == b"PAR1":
        return Parquet(path)
    if signature in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        return Workbook(path)
    return Delimited(path, packed=signature.startswith(b"\x1f\x8b"))


def open_tables(paths: Paths) -> list[Table]:
    given = [Path(paths)] if isinstance(paths, str | os.PathLike) else list(map(Path, paths))
    seen = set()
    for path in given:
        if path.resolve() in seen:
            raise InputError(f"{path} is given twice; its grains would count double")
        seen.add(path.resolve())
    return list(map(open_table, given))
