"""The score histogram, in which every grain is counted."""

import math

import numpy as np
from numpy.typing import NDArray

from grainsort.model.reference import CELLS, STEPS
from grainsort.purity.arrays import Cells

STEP_OF = np.arange(CELLS) // 2
ACCEPTED = np.arange(CELLS) % 2 == 1


class Grid:
    """Equal steps of score, `below` of them under the threshold. The outer two have no end."""

    def __init__(self, threshold: float, step: float, below: int) -> None:
        origin = threshold - below * step
        # NumPy takes arrays of no dimension faster than it takes numbers.
        self._origin, self._lowest, self._highest, self._scale = (
            np.array(value, np.float32)
            for value in (origin, origin + step / 2, origin + (STEPS - 0.5) * step, 1 / step)
        )

    def cells(self, scores: NDArray[np.floating], accepted: NDArray[np.bool_]) -> Cells:
        """Each grain's cell. A NaN score falls in cell 0."""
        steps = scores.clip(self._lowest, self._highest)
        if math.isnan(steps.dot(steps)):
            steps[np.isnan(steps)] = self._lowest
        steps -= self._origin
        steps *= self._scale
        cells: Cells = steps.astype(np.uint8)
        cells += cells
        cells += accepted.view(np.uint8)
        return cells
