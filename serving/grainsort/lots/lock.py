"""Sole use of a state folder or socket. The system lets go when the process ends, however."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from grainsort.lots.lot import Conflict


@contextmanager
def sole_use(lock_file: Path, refusal: str) -> Iterator[None]:
    try:
        held = FileLock(lock_file).acquire(blocking=False)
    except Timeout:
        raise Conflict(refusal) from None
    with held:
        yield
