"""What is noted of a watched grain. Each sign is a number whose mean is linear in the species mix.

In order: one indicator for each zone; the grain's offset from the wanted grains, if it was
accepted; the same if it was not; and whether it is a stranger to every species.

A clear reject's zone is the species that it is most like. Then come four more: rejected nearer the
threshold, stopped by the gate, accepted in the worse half, and accepted in the better half.
"""

import numpy as np

from grainsort.model.reference import Cloud, sign_count, zone_count
from grainsort.purity.arrays import Cells, Floats
from grainsort.purity.cells import ACCEPTED, STEP_OF

_FARTHEST = 6.0  # Standard deviations. Offsets are cut here, so that one wild grain moves no mean.


class Lens:
    def __init__(self, clouds: list[Cloud], wanted: Cloud, below: int, middle: int) -> None:
        self.centre = np.array(wanted.mean)
        self._species, self._zones = len(clouds), zone_count(len(clouds))
        self.size = sign_count(len(clouds), len(wanted.mean))
        self._maps = np.vstack([self._map(cloud) for cloud in (*clouds, wanted)])
        self._volumes = np.array([[cloud.log_volume] for cloud in clouds])
        self._reaches = np.array([[cloud.reach] for cloud in clouds])
        worse, better = ACCEPTED & (middle > STEP_OF), ACCEPTED & (middle <= STEP_OF)
        near, gated = ~ACCEPTED & (below > STEP_OF), ~ACCEPTED & (below <= STEP_OF)
        near[0] = False
        self._zones_of_cell = np.array([near, gated, worse, better], np.float64)

    def points(self, grains: np.ndarray) -> Floats:
        """(1 + features, n): ones, then the grains less the wanted mean; zeros if invalid."""
        points = np.empty((1 + len(self.centre), len(grains)))
        with np.errstate(invalid="ignore"):  # A signalling NaN is as invalid as any other.
            points[0], points[1:] = 1, grains.T
            points[1:] -= self.centre[:, None]
        if not (finite := np.isfinite(points)).all():
            points[:, ~finite.all(axis=0)] = 0
        return points

    def signs(self, points: Floats, cells: Cells) -> Floats:
        """(signs, n)."""
        species, zones, width = self._species, self._zones, len(self.centre)
        offsets = (self._maps @ points).reshape(species + 1, width, len(cells))
        distances = np.einsum("sfn,sfn->sn", offsets[:-1], offsets[:-1])
        signs = np.empty((self.size, len(cells)))
        signs[-1] = np.logical_and.reduce(distances > self._reaches)
        distances += self._volumes
        signs[:species] = (distances == np.minimum.reduce(distances)) & (cells == 0)
        self._zones_of_cell.take(cells, axis=1, out=signs[species:zones], mode="clip")
        own = offsets[-1].clip(-_FARTHEST, _FARTHEST)
        kept = np.multiply(own, signs[zones - 2] + signs[zones - 1], out=signs[zones:][:width])
        np.subtract(own, kept, out=signs[zones + width : -1])
        return signs

    def _map(self, cloud: Cloud) -> Floats:
        whitener = np.array(cloud.whitener)
        return np.column_stack([whitener @ (self.centre - cloud.mean), whitener])
