"""What the service's benchmarks share: the model, the grains and the stopwatch."""

import os
import time
from pathlib import Path

import numpy as np

from grainsort_models import SIMULATED_WHEAT
from grainsort_training import simulate

MODEL = Path(os.environ.get("MODEL") or SIMULATED_WHEAT)
CHUTE = 30_000
"""Grains a second."""


def batches(size, count):
    """Different batches of simulated grains, none of them trained on."""
    grains = simulate(100_000, seed=77).features.astype(np.float32)
    return list(np.resize(grains, (count, size, grains.shape[1])))


def round_trips(classify, batches, pace=None):
    """Each batch's milliseconds, sent back to back or at `pace` grains a second."""
    times, due = [], time.perf_counter()
    for batch in batches:
        if pace:
            due += len(batch) / pace
            time.sleep(max(0, due - time.perf_counter()))
        start = time.perf_counter()
        classify(batch)
        times.append(1e3 * (time.perf_counter() - start))
    return times


def in_turns(measures, turns):
    """All that each measure returned, turn by turn, after one turn to warm up."""
    results = {name: [] for name in measures}
    for turn in range(turns + 1):
        for name, measure in measures.items():
            values = measure()
            results[name] += values if turn else []
    return results
