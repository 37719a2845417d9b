"""The text of a file, unpacked and in UTF-8, a block of whole rows at a time."""

import codecs
import gzip
from collections.abc import Iterator
from pathlib import Path

import chardet
import numpy as np

_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
_LINE = 1 << 12


def blocks(path: Path, size: int, *, packed: bool) -> Iterator[tuple[bytes, str]]:
    """Each block, and the encoding that it had. The last one ends in a line feed."""
    encoding, decoder = "ascii", None
    with gzip.open(path) if packed else path.open("rb") as file:
        while block := file.read(size) + file.readline(_LINE):
            # Rows come grouped by species, so the first accent may lie a long way down.
            if decoder is None or (encoding == "ascii" and not block.isascii()):
                looked_at = _LINE if block.isascii() else len(block)
                found = chardet.detect(block, max_bytes=looked_at, include_encodings=_ENCODINGS)
                encoding = (found["encoding"] or "utf-8").lower()
                decoder = codecs.getincrementaldecoder(encoding)()
            last = not file.peek(1)
            if encoding != "ascii":
                block = decoder.decode(block, last).encode()
            yield block + b"\n" if last and not block.endswith(b"\n") else block, encoding


def end_of_rows(block: bytes) -> int:
    """Where the last whole row ends: not inside a quoted cell, nor between a CR and its LF."""
    end = _line_start(block, len(block) - block.endswith(b"\r"))
    quotes = block.count(b'"', 0, end) if b'"' in block else 0
    while quotes % 2:
        earlier = _line_start(block, block.rfind(b'"', 0, end))
        quotes, end = quotes - block.count(b'"', earlier, end), earlier
    return end


def with_line_feeds(rows: bytes) -> bytes:
    """Polars ends a row at LF or CRLF, but not at a CR alone."""
    if b"\r" in rows:
        codes = np.frombuffer(rows, np.uint8)
        if rows.endswith(b"\r") or ((codes[:-1] == ord("\r")) & (codes[1:] != ord("\n"))).any():
            return rows.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return rows


def count_lines(rows: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(rows, np.uint8) == ord("\n")))


def _line_start(block: bytes, place: int) -> int:
    feed = block.rfind(b"\n", 0, place)
    return max(feed, block.rfind(b"\r", feed + 1, place)) + 1
