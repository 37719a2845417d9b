"""What the training benchmarks share: the real tasks, their splits, and one trial to a core."""

import os
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context

import numpy as np
from harness import DATA

from grainsort.tables import read_labelled
from grainsort_training.data import fingerprints, folds

TASKS = {
    "cereals": ("cereals.csv", "wheat"),
    "DERMASON": ("dry_beans.csv", "DERMASON"),
    "SIRA": ("dry_beans.csv", "SIRA"),
    "rice": ("rice.csv", "Osmancik"),
}


def split(task, seed):
    """The task's table, three quarters of it, and which rows are the unseen quarter."""
    table = read_labelled([DATA / TASKS[task][0]])
    copies = fingerprints.of_rows(table.features)
    unseen = folds.deal(copies, table.codes, 4, np.random.default_rng(1000 + seed)) == 0
    seen = replace(table, features=table.features[~unseen], codes=table.codes[~unseen])
    return table, seen, unseen


def passing(scores, wanted):
    """Which grains pass the lowest threshold that rejects 99% of the unwanted ones."""
    unwanted = np.sort(scores[~wanted])[::-1]
    return scores > unwanted[len(unwanted) // 100]


def in_parallel(trial, *arguments):
    os.environ.update(NUMBA_NUM_THREADS="1", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        return list(pool.map(trial, *arguments))
