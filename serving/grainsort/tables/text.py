"""The text of a file, unpacked and decoded, a block at a time."""

import codecs
import gzip
import io
from collections.abc import Iterator
from pathlib import Path

import chardet

_BLOCK = 1 << 22
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]


def blocks(path: Path, *, packed: bool, size: int = _BLOCK) -> Iterator[str]:
    """Every kind of line ending comes as a line feed."""
    encoding, decoder = "ascii", None
    with gzip.open(path) if packed else path.open("rb") as file:
        while block := file.read(size):
            # Rows come grouped by species, so the first accent may lie a long way down.
            if decoder is None or (encoding == "ascii" and not block.isascii()):
                found = chardet.detect(block, max_bytes=size, include_encodings=_ENCODINGS)
                encoding = found["encoding"] or "utf-8"
                decoder = io.IncrementalNewlineDecoder(
                    codecs.getincrementaldecoder(encoding)(), translate=True
                )
            yield decoder.decode(block)
    if decoder:
        yield decoder.decode(b"", final=True)
