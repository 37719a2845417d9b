"""The text of a file, unpacked and in UTF-8, a block at a time."""

import codecs
import gzip
from collections.abc import Iterator
from pathlib import Path

import chardet

_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]


def blocks(path: Path, size: int, *, packed: bool) -> Iterator[tuple[bytes, str]]:
    """Each block, and the encoding that it had."""
    encoding, decoder = "ascii", None
    with gzip.open(path) if packed else path.open("rb") as file:
        while block := file.read(size):
            # Rows come grouped by species, so the first accent may lie a long way down.
            if decoder is None or (encoding == "ascii" and not block.isascii()):
                block += file.read(4)  # The accent may straddle the end.
                found = chardet.detect(block, max_bytes=len(block), include_encodings=_ENCODINGS)
                encoding = (found["encoding"] or "utf-8").lower()
                decoder = codecs.getincrementaldecoder(encoding)()
            yield block if encoding == "ascii" else decoder.decode(block).encode(), encoding
    if decoder:
        decoder.decode(b"", final=True)
