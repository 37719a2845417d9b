"""Labelled grains, laid out as the kernels read them."""

from typing import NamedTuple

import numpy as np

from grainsort_training.arrays import Floats, Mask
from grainsort_training.search.cores import compiled
from grainsort_training.search.lanes import WIDTH


class Sample(NamedTuple):
    """Blocks of `WIDTH` grains. A block holds wanted grains or unwanted ones, never both."""

    inputs: Floats
    """(blocks, features, WIDTH), float32."""
    shares: Floats
    """(blocks, WIDTH), float32: what each grain counts for; 0 for the padding."""
    wanted_blocks: int
    """The first so many blocks are the wanted grains."""


def sample_of(inputs: Floats, wanted: Mask, shares: Floats | None = None) -> Sample:
    """From (n, features) scaled inputs. By default every grain counts for one."""
    shares = np.ones(len(inputs)) if shares is None else shares
    return Sample(
        blocks(inputs[wanted], inputs[~wanted]),
        blocks(shares[wanted], shares[~wanted]),
        -(-int(wanted.sum()) // WIDTH),
    )


@compiled
def rows_of_lanes(count: int) -> Floats:
    """Unset float32 (count, WIDTH) that starts on a cache line: split loads cost a fifth more."""
    spare = np.empty(count * WIDTH + 16, np.float32)
    start = (64 - np.int64(spare.ctypes.data) % 64) // 4
    return spare[start : start + count * WIDTH].reshape(count, WIDTH)


def blocks(*parts: Floats) -> Floats:
    """Arrays (n, ...) as one float32 (blocks, ..., WIDTH), each padded with zeros."""
    shape = parts[0].shape[1:]
    padding = [np.zeros((-len(part) % WIDTH, *shape), np.float32) for part in parts]
    rows = np.concatenate([each for pair in zip(parts, padding, strict=True) for each in pair])
    laid = rows_of_lanes(rows.size // WIDTH).reshape(-1, *shape, WIDTH)
    laid[:] = np.moveaxis(rows.reshape(-1, WIDTH, *shape), 1, -1)
    return laid
