"""The lot database: one SQLite file in the state folder."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec

from grainsort.errors import GrainsortError
from grainsort.lots.lot import Lot
from grainsort.lots.record import Record
from grainsort.model.card import Card
from grainsort.purity import Terms

FILE_NAME = "lots.sqlite"
FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"GRNS")

_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE models (sha256 TEXT PRIMARY KEY, card TEXT NOT NULL, content BLOB NOT NULL);
CREATE TABLE lots (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    note TEXT NOT NULL,
    terms TEXT NOT NULL,
    model_sha256 TEXT NOT NULL REFERENCES models,
    opened_at TEXT NOT NULL,
    updated_at TEXT NOT NULL,
    closed_at TEXT,
    revision INTEGER NOT NULL,
    tally BLOB NOT NULL,
    receipts BLOB NOT NULL
);
CREATE INDEX open_lots ON lots (number) WHERE closed_at IS NULL;
-- A closed lot's figures as JSON, fixed so that they outlast any change in the estimator.
CREATE TABLE figures (
    number INTEGER PRIMARY KEY REFERENCES lots, headline TEXT NOT NULL, whole TEXT NOT NULL
);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
_COLUMNS = Record.__struct_fields__
_PUT_LOT = f"INSERT OR REPLACE INTO lots ({','.join(_COLUMNS)}) VALUES (:{',:'.join(_COLUMNS)})"


class StoreError(GrainsortError):
    """The lot database cannot be read or written."""


class Store:
    """One connection, for one thread at a time. In WAL mode, readers and writer never wait."""

    def __init__(self, state: Path, *, writer: bool = False) -> None:
        self.path = (state / FILE_NAME).absolute()
        if not (writer or self.path.is_file()):
            raise StoreError(f"there are no lots in {state}: no server has used that folder")
        with self._failures():
            try:
                self._open("mode=rwc" if writer else "mode=ro")
            except sqlite3.OperationalError:
                log = Path(f"{self.path}-wal")
                if writer or (log.exists() and log.stat().st_size):
                    raise
                self._open("immutable=1")  # A read-only or full disk has no room for WAL's index.
            self._check_format(writer)

    def close(self) -> None:
        self._db.close()

    def checkpoint(self) -> None:
        """Move the write-ahead log into the database file, as far as the disk allows."""
        with suppress(sqlite3.Error):
            self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def write(
        self,
        models: Mapping[str, tuple[Card, bytes]],
        records: Iterable[Record],
        figures: Mapping[int, Lot],
    ) -> None:
        """Store all of these or none, and return once they are on the disk."""
        with self._failures(), self._db as db:
            db.executemany(
                "INSERT OR IGNORE INTO models VALUES (?, ?, ?)",
                [(sha256, _json(card), content) for sha256, (card, content) in models.items()],
            )
            db.executemany(_PUT_LOT, map(_row, records))
            db.executemany(
                "INSERT OR IGNORE INTO figures VALUES (?, ?, ?)",
                [(number, _json(lot.headline()), _json(lot)) for number, lot in figures.items()],
            )

    def model(self, sha256: str) -> bytes | None:
        content: bytes | None = self._value("SELECT content FROM models WHERE sha256 = ?", sha256)
        return content

    def card(self, sha256: str) -> Card | None:
        text = self._value("SELECT card FROM models WHERE sha256 = ?", sha256)
        with self._failures():
            return msgspec.json.decode(text, type=Card) if text else None

    def last_number(self) -> int:
        return self._value("SELECT max(number) FROM lots") or 0

    def record(self, lot_id: str) -> Record | None:
        return next(iter(self._records("id = ?", lot_id)), None)

    def open_records(self) -> list[Record]:
        return self._records("closed_at IS NULL")

    def figures(self, number: int) -> Lot | None:
        text = self._value("SELECT whole FROM figures WHERE number = ?", number)
        with self._failures():
            return msgspec.json.decode(text, type=Lot) if text else None

    def headlines(self, before: int, count: int) -> list[tuple[int, str, Lot | None]]:
        """Number, id and, if fixed, the headline figures of the newest lots below a number."""
        decode = msgspec.json.Decoder(Lot).decode
        with self._failures():
            rows = self._db.execute(
                "SELECT number, id, headline FROM lots LEFT JOIN figures USING (number) "
                "WHERE number < ? ORDER BY number DESC LIMIT ?",
                (before, count),
            )
            return [(number, lot_id, text and decode(text)) for number, lot_id, text in rows]

    def _open(self, mode: str) -> None:
        uri = f"{self.path.as_uri()}?{mode}"
        self._db = sqlite3.connect(uri, timeout=2, uri=True, check_same_thread=False)
        self._is_empty = not self._db.execute("SELECT * FROM sqlite_master").fetchall()

    def _check_format(self, writer: bool) -> None:
        if writer and self._is_empty:
            self._db.executescript(_SCHEMA)
        if self._value("PRAGMA application_id") != _APPLICATION_ID:
            raise StoreError(f"{self.path} is not a grainsort lot database")
        if (version := self._value("PRAGMA user_version")) != FORMAT_VERSION:
            raise StoreError(
                f"{self.path} has format version {version} and this release reads "
                f"{FORMAT_VERSION}: upgrade grainsort"
            )
        if writer:
            # Only FULL syncs the log at each commit; macOS needs fullfsync to reach the platter.
            self._db.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON"
            )

    def _value(self, query: str, *values: object) -> Any:
        with self._failures():
            rows = self._db.execute(query, values).fetchall()
        return rows[0][0] if rows else None

    def _records(self, condition: str, *values: object) -> list[Record]:
        with self._failures():
            query = f"SELECT {','.join(_COLUMNS)} FROM lots WHERE {condition}"
            return [_record(row) for row in self._db.execute(query, values).fetchall()]

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, msgspec.DecodeError) as error:
            raise StoreError(f"cannot use the lot database {self.path}: {error}") from None


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _row(record: Record) -> dict[str, Any]:
    fields = msgspec.structs.asdict(record)
    times = {name: at.isoformat() for name, at in fields.items() if isinstance(at, datetime)}
    return fields | times | {"terms": _json(record.terms)}


def _record(row: tuple[Any, ...]) -> Record:
    fields = dict(zip(_COLUMNS, row, strict=True))
    fields["terms"] = msgspec.json.decode(fields["terms"], type=Terms)
    return msgspec.convert(fields, Record)
