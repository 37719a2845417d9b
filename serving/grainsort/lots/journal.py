"""The latest record of each lot, handed to the system before a batch is answered.

Even in WAL mode, an SQLite commit now and then waits for the disk, and a late verdict is useless.
So the database is brought up to date in the background, and these files bridge the gap if the
process is killed. They are never synced, and are overwritten in place, which spares a memory card.
A lot's two files are written in turn, so that a torn write leaves the record before it.
"""

import errno
import struct
import zlib
from contextlib import suppress
from io import FileIO
from pathlib import Path

import msgspec

from grainsort.lots.record import Record

_MAX_OPEN_FILES = 128
_HEADER = struct.Struct("<II")  # The record's length and CRC-32.
_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(Record).decode


class Journal:
    def __init__(self, state: Path) -> None:
        self._folder = state / "journal"
        self._files: dict[tuple[int, int], FileIO] = {}

    def write(self, record: Record) -> None:
        key = record.number, record.revision % 2
        if not (file := self._files.get(key)):
            if len(self._files) == _MAX_OPEN_FILES:
                self._files.pop(next(iter(self._files))).close()
            self._folder.mkdir(exist_ok=True)
            self._path(*key).touch()
            file = self._files[key] = FileIO(self._path(*key), "r+")
        body = _encode(record)
        file.seek(0)
        if file.write(_HEADER.pack(len(body), zlib.crc32(body)) + body) != _HEADER.size + len(body):
            raise OSError(errno.ENOSPC, "the disk is full")

    def read(self) -> dict[str, Record]:
        """Each lot's latest whole record, by lot id."""
        records = filter(None, map(_read, self._folder.glob("*.[01]")))
        return {record.id: record for record in sorted(records, key=lambda one: one.revision)}

    def forget(self, number: int) -> None:
        """Drop a lot whose latest record is in the database."""
        for side in (0, 1):
            if file := self._files.pop((number, side), None):
                file.close()
            with suppress(OSError):  # Windows refuses while it is being read. It does no harm.
                self._path(number, side).unlink()

    def close(self) -> None:
        while self._files:
            self._files.popitem()[1].close()

    def _path(self, number: int, side: int) -> Path:
        return self._folder / f"{number}.{side}"


def _read(path: Path) -> Record | None:
    with suppress(FileNotFoundError, struct.error, msgspec.DecodeError):
        content = path.read_bytes()
        length, checksum = _HEADER.unpack_from(content)
        body = content[_HEADER.size : _HEADER.size + length]
        if zlib.crc32(body) == checksum:
            return _decode(body)
    return None
