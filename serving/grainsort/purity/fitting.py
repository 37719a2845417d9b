"""Least squares for many small problems at once."""

import numpy as np

from grainsort.purity.arrays import Floats

_SWEEPS = 25


def amounts(parts: Floats, whole: Floats) -> Floats:
    """The (species, problems) amounts of `parts` (species, cells, problems) nearest to `whole`.

    None is negative. By coordinate descent, so species that look alike share theirs arbitrarily.
    """
    gram, pull = _normal_equations(parts, whole)
    lengths = np.einsum("ssp->sp", gram) + 1e-300
    found = np.zeros(pull.shape)
    for _ in range(_SWEEPS):
        for species, row in enumerate(gram):
            gap = pull[species] - np.einsum("sp,sp->p", row, found)
            found[species] = np.maximum(found[species] + gap / lengths[species], 0)
    return found


def amounts_of_any_sign(parts: Floats, whole: Floats) -> Floats:
    gram, pull = _normal_equations(parts, whole)
    steadied = gram.T * (1 + 1e-9 * np.eye(len(gram)))
    return np.asarray(np.linalg.solve(steadied, pull.T[..., None])[..., 0].T)


def _normal_equations(parts: Floats, whole: Floats) -> tuple[Floats, Floats]:
    return np.einsum("scp,tcp->stp", parts, parts), np.einsum("scp,cp->sp", parts, whole)
