"""Labelled grains, laid out as the kernels read them."""

from typing import NamedTuple

import numpy as np

from grainsort_training.arrays import Floats, Mask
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
        np.concatenate([blocks(inputs[wanted]), blocks(inputs[~wanted])]),
        np.concatenate([blocks(shares[wanted]), blocks(shares[~wanted])]),
        -(-int(wanted.sum()) // WIDTH),
    )


def blocks(rows: Floats) -> Floats:
    """(n, ...) as float32 (blocks, ..., WIDTH), padded with zeros."""
    count = -(-len(rows) // WIDTH)
    padded = np.zeros((count * WIDTH, *rows.shape[1:]), np.float32)
    padded[: len(rows)] = rows
    return np.ascontiguousarray(np.moveaxis(padded.reshape(count, WIDTH, *rows.shape[1:]), 1, -1))
