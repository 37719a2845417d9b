"""Splitting rows so that copies and groups stay on one side."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from grainsort_training.arrays import Ints


def units(copies: Ints, groups: Ints | None) -> Ints:
    """Number the sets of rows that must stay together: those that share either number."""
    if groups is None:
        return copies
    size = int(copies.max() + groups.max()) + 2
    links = coo_array((np.ones(len(copies), bool), (copies, size - 1 - groups)), shape=(size, size))
    return np.asarray(connected_components(links, directed=False)[1][copies])


def deal(units: Ints, codes: Ints, count: int, rng: np.random.Generator) -> Ints:
    """Each row's fold, of `count`. Units are dealt out species by species, like cards."""
    _, first, unit_of_row = np.unique(units, return_index=True, return_inverse=True)
    folds = np.empty(len(first), np.intp)
    folds[np.lexsort((rng.random(len(first)), codes[first]))] = np.arange(len(first)) % count
    return folds[unit_of_row]
