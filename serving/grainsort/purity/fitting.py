"""Least squares with no negative amounts, for many small problems at once."""

import numpy as np

from grainsort.purity.arrays import Floats

_SWEEPS = 25


def amounts(parts: Floats, whole: Floats) -> Floats:
    """The (species, problems) amounts of `parts` (species, cells, problems) nearest to `whole`.

    By coordinate descent. Species that look alike share their amount in no particular way.
    """
    gram = np.einsum("scp,tcp->stp", parts, parts)
    pull = np.einsum("scp,cp->sp", parts, whole)
    lengths = np.einsum("ssp->sp", gram) + 1e-300
    found = np.zeros(pull.shape)
    for _ in range(_SWEEPS):
        for species, row in enumerate(gram):
            gap = pull[species] - np.einsum("sp,sp->p", row, found)
            found[species] = np.maximum(found[species] + gap / lengths[species], 0)
    return found
