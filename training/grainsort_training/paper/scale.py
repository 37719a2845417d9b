"""Putting a network's score on the scale that cross-fitting needs.

The paper's fitness sees only the sign of the output, so its size is an accident of the run.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from grainsort_training.arrays import Floats, Mask
from grainsort_training.search.evolution import Task
from grainsort_training.search.kernel import scores


def rescaled(weights: Floats, task: Task) -> Floats:
    """The same network with its output layer stretched and shifted."""
    raw = scores(weights, task.inputs).astype(np.float64)
    slope, shift = _logistic(raw, task.wanted)
    weights = weights.copy()
    weights[-task.hidden - 1 :] *= slope
    weights[-1] -= shift
    return weights


def _logistic(raw: Floats, wanted: Mask) -> tuple[float, float]:
    targets = np.where(wanted, 1 - 1 / (wanted.sum() + 2), 1 / ((~wanted).sum() + 2))

    def loss(line: Floats) -> tuple[float, Floats]:
        logits = line[0] * raw + line[1]
        errors = expit(logits) - targets
        value = np.mean((1 - targets) * logits - log_expit(logits))
        return float(value), np.array([np.mean(errors * raw), np.mean(errors)])

    slope, shift = minimize(loss, [0.0, 0.0], jac=True).x
    return slope, shift
