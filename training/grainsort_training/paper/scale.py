"""Putting a network's score on the one scale that cross-fitting needs.

The paper's fitness sees only the sign of the output, so its size is an accident of the run. Yet a
threshold found with some networks must hold for another.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from grainsort_training.arrays import Floats, Mask
from grainsort_training.paper.sets import CRITERIA
from grainsort_training.search.evolution import Task
from grainsort_training.search.kernel import scores


def rescaled(weights: Floats, task: Task) -> Floats:
    """The same network, its score in logits and 0 where it rejects 99% of the task's unwanted.

    Runs differ in quality. Had they even odds at 0, a weak one would leak more than the rest at a
    common threshold; pinned at the tail, it loses wanted grains instead.
    """
    raw = scores(weights, task.inputs).astype(np.float64)
    slope = _logistic_slope(raw, task.wanted)
    weights = weights.copy()
    weights[-task.hidden - 1 :] *= slope
    weights[-1] += np.quantile(slope * raw[~task.wanted], CRITERIA.rejected)
    return weights


def _logistic_slope(raw: Floats, wanted: Mask) -> float:
    """Platt's targets, just short of 0 and 1, keep it finite when the classes do not overlap."""
    targets = np.where(wanted, 1 - 1 / (wanted.sum() + 2), 1 / ((~wanted).sum() + 2))

    def loss(line: Floats) -> tuple[float, Floats]:
        logits = line[0] * raw + line[1]
        errors = expit(logits) - targets
        value = np.mean((1 - targets) * logits - log_expit(logits))
        return float(value), np.array([np.mean(errors * raw), np.mean(errors)])

    return float(minimize(loss, [0.0, 0.0], jac=True).x[0])
