"""Hashes of rows: to find copies within a table, and training rows within another."""

import numpy as np
from numpy.typing import NDArray

from grainsort_training.arrays import Floats

KEPT = 8192
"""The most that a model file holds. They are the lowest, hence a fair sample of a large table."""

_ODD = np.uint64(0x9E3779B97F4A7C15)
_SIEVE_BITS = 19
_CHUNK = 16_384  # Rows that stay in the cache from one column to the next.


def of_rows(features: Floats) -> NDArray[np.uint64]:
    """One hash for each row of (n, features) float32 values. Model files depend on this."""
    hashes = np.zeros(len(features), np.uint64)
    for start in range(0, len(features), _CHUNK):
        part = hashes[start : start + _CHUNK]
        for column in features[start : start + _CHUNK].view(np.uint32).T:
            part += column
            part *= _ODD
            part ^= part >> np.uint64(29)
    return hashes


def nudged(features: Floats) -> Floats:
    """The rows, moved by the least step of their finest column.

    They match other rows by chance alone, and about as often as the true rows do.
    """
    finest = int(np.argmax([len(np.unique(column)) for column in features[:10_000].T]))
    values, places = np.unique(features[:, finest], return_inverse=True)
    with np.errstate(all="ignore"):
        gaps = np.diff(values, append=np.inf)
    near = gaps <= 1.5 * np.fmin.reduce(gaps)
    moved = features.copy()
    moved[:, finest] = np.where(near, np.roll(values, -1), np.nan)[places]
    return moved


def coarse(features: Floats) -> bool:
    """Whether values are so few that two kernels may well measure the same."""
    return bool(np.isin(of_rows(nudged(features)), of_rows(features)).mean() > 0.05)


def pack(features: Floats) -> bytes:
    return np.unique(of_rows(features))[:KEPT].astype("<u8").tobytes()


class Known:
    """Recognises the rows whose hashes were packed."""

    def __init__(self, packed: bytes) -> None:
        self._hashes = np.frombuffer(packed, "<u8")
        self.complete = len(self._hashes) < KEPT
        self._sieve = np.zeros(1 << _SIEVE_BITS, np.bool_)
        self._sieve[_slots(self._hashes)] = True

    def count(self, features: Floats) -> int:
        hashes = of_rows(features)
        likely = hashes[self._sieve.take(_slots(hashes))]
        nearest = self._hashes.take(np.searchsorted(self._hashes, likely), mode="clip")
        return int(np.count_nonzero(nearest == likely))


def _slots(hashes: NDArray[np.uint64]) -> NDArray[np.int64]:
    return (hashes & np.uint64((1 << _SIEVE_BITS) - 1)).view(np.int64)
