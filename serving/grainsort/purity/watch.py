"""Whether a window of grains looks like some mix of the species that the model was trained on."""

from typing import NamedTuple

import numpy as np

from grainsort.model.reference import Reference
from grainsort.purity.arrays import Cells, Floats
from grainsort.purity.signs import Lens

INVALID_SHARE = 0.03
STRANGER_SHARE = 0.02
"""Beyond what the species in the window have of their own."""
FEWEST = 40
"""Fewer watched grains than this are not judged."""

_SIGMAS = 4.5  # A long lot has thousands of windows, and chance must trip none of them.


class Window(NamedTuple):
    """Views of one flat array of sums over watched grains, so that windows add and store simply."""

    counts: Floats
    """All grains, then the invalid ones. The other sums leave those out."""
    signs: Floats
    moments: Floats
    """`points @ points.T`: the count, the sums and the sums of products."""


class Findings(NamedTuple):
    """Each figure is a share of what is allowed, so above 1 is a fault."""

    invalid: float
    strangers: float
    probes: Floats
    sigmas: Floats
    """Each probe's reading, in standard errors."""
    stuck: list[int]

    @property
    def severity(self) -> float:
        worst = max(self.invalid, self.strangers, float(self.probes.max(initial=0)))
        return np.inf if self.stuck else worst


class Watch:
    def __init__(self, reference: Reference) -> None:
        self.lens = Lens(reference.clouds, reference.wanted, reference.below, reference.middle)
        self._side = 1 + len(reference.stuck_below)
        self.size = 2 + self.lens.size + self._side**2
        zones, probes = np.array(reference.zones, np.float64), reference.probes
        self._sizes = zones.sum(axis=1)
        rates = zones / self._sizes[:, None] + 1e-9
        rates[:, len(zones) :] *= rates[:, -2:].sum(axis=1, keepdims=True) + 0.1
        self._species_of_zone = rates / rates.sum(axis=0)
        self._strangers = (np.array(reference.strangers) + 3) / self._sizes
        self._weights = np.reshape([probe.weights for probe in probes], (-1, self.lens.size))
        self._variances = np.reshape([probe.variances for probe in probes], (-1, len(zones)))
        self._tolerances = np.reshape([probe.tolerances for probe in probes], (-1, len(zones)))
        self._stuck_below = np.square(reference.stuck_below)

    def window(self, sums: Floats) -> Window:
        end = 2 + self.lens.size
        return Window(sums[:2], sums[2:end], sums[end:].reshape(self._side, self._side))

    def sums(self, grains: np.ndarray, cells: Cells) -> Floats:
        """What these watched grains add to a window."""
        count, finite = len(grains), np.isfinite(grains)
        if not finite.all():
            valid = finite.all(axis=1)
            grains, cells = grains[valid], cells[valid]
        points = self.lens.points(grains)
        signs = self.lens.signs(points, cells) @ points[0]
        moments = np.einsum("in,jn->ij", points, points).ravel()
        return np.concatenate([(count, count - len(grains)), signs, moments])

    def judge(self, sums: Floats) -> Findings:
        """A change must be both too large to be a trifle and too large to be chance."""
        counts, signs, moments = self.window(sums)
        count, invalid = counts.tolist()
        valid, invalid = count - invalid, invalid / max(INVALID_SHARE * count, 10)
        if valid < FEWEST:
            return Findings(invalid, 0, np.zeros(0), np.zeros(0), [])
        means = signs / valid
        mix = self._species_of_zone @ means[: self._species_of_zone.shape[1]]
        errors = np.sqrt(self._variances @ (mix / valid + mix * mix / self._sizes) + 1e-18)
        readings = np.abs(self._weights @ means)
        probes = readings / np.maximum(self._tolerances @ mix, _SIGMAS * errors)
        usual = float(self._strangers @ mix)
        strangers = means[-1] / (
            usual + max(STRANGER_SHARE, _SIGMAS * (usual / valid) ** 0.5, 8 / valid)
        )
        squares = moments.diagonal()[1:] / valid
        # Far from the centre, rounding alone leaves a variance.
        still = squares * (1 - 1e-12) - (moments[0, 1:] / valid) ** 2 < self._stuck_below
        stuck = np.flatnonzero(still & (self._stuck_below > 0)).tolist()
        return Findings(invalid, float(strangers), probes, readings / errors, stuck)
