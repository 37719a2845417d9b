"""Whether a window of grains looks like some mix of the species that the model was trained on."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from grainsort.model.reference import Reference
from grainsort.purity.arrays import Cells, Floats
from grainsort.purity.signs import Lens

WATCHED = 576
"""Grains watched in each window."""
INVALID_SHARE = 0.03
STRANGER_SHARE = 0.02
"""Beyond what the species in the window have of their own."""
FEWEST = 40
"""Fewer watched grains than this are not judged."""

_FEW = 10  # Odd grains in a window that are never a fault.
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
    def misfit(self) -> float:
        return np.inf if self.stuck else max(self.strangers, float(self.probes.max(initial=0)))

    @property
    def severity(self) -> float:
        return max(self.invalid, self.misfit)

    @property
    def failed(self) -> list[str]:
        """The checks that failed. When they grow in number, there is a new fault."""
        names = [name for name in ("invalid", "misfit") if getattr(self, name) > 1]
        return names + [f"stuck {column}" for column in self.stuck]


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
        self._stuck_below = reference.stuck_below
        self._trifles = self._tolerances @ self._species_of_zone
        self._zone_count = zones.shape[1]

    def window(self, sums: Floats) -> Window:
        end = 2 + self.lens.size
        return Window(sums[:2], sums[2:end], sums[end:].reshape(self._side, self._side))

    def sums(self, grains: np.ndarray, cells: Cells, cuts: list[int]) -> list[Floats]:
        """What these watched grains add to a window, for each part between `cuts`."""
        points = self.lens.points(grains)
        signs, found = self.lens.signs(points, cells), []
        for start, stop in pairwise([0, *cuts, len(cells)]):
            own = points[:, start:stop]
            moments = (own @ own.T).ravel()
            counts = stop - start, stop - start - moments[0]
            found.append(np.concatenate([counts, signs[:, start:stop] @ own[0], moments]))
        return found

    def judge(self, sums: Floats) -> Findings | None:
        """What is wrong, if anything: too large to be a trifle, and too large to be chance."""
        counts, signs, moments = self.window(sums)
        count, invalid = counts.tolist()
        valid, invalid = count - invalid, invalid / max(INVALID_SHARE * count, _FEW)
        readings, zones = np.abs(self._weights @ signs), signs[: self._zone_count]
        trifles, stuck = self._trifles @ zones, self._stuck(moments)
        calm = not stuck and signs[-1] <= STRANGER_SHARE * valid and (readings <= trifles).all()
        if calm or valid < FEWEST:
            return Findings(invalid, 0, np.zeros(0), np.zeros(0), []) if invalid > 1 else None
        mix = self._species_of_zone @ zones
        errors = np.sqrt(self._variances @ (mix + mix * mix / self._sizes) + 1e-18)
        probes = readings / np.maximum(trifles, _SIGMAS * errors)
        strangers = signs[-1] / _allowed(self._strangers @ mix, valid)
        findings = Findings(invalid, float(strangers), probes, readings / errors, stuck)
        return findings if findings.severity > 1 else None

    def doomed(self, sums: Floats) -> bool:
        """Whether a window has more odd grains already than a full one may have."""
        counts, signs, _ = self.window(sums)
        most = max(self._strangers) * WATCHED
        return bool(counts[1] > INVALID_SHARE * WATCHED or signs[-1] > _allowed(most, WATCHED))

    def _stuck(self, moments: Floats) -> list[int]:
        (count, *sums), squares = moments[0].tolist(), moments.diagonal()[1:].tolist()
        return [
            column
            for column, least in enumerate(self._stuck_below)
            # Far from the centre, rounding alone leaves a variance.
            if least
            and count * squares[column] * (1 - 1e-12) - sums[column] ** 2 < (least * count) ** 2
        ]


def _allowed(usual: float, valid: float) -> float:
    """Strangers among `valid` grains, whose species have `usual` of their own."""
    return float(usual + max(STRANGER_SHARE * valid, _SIGMAS * usual**0.5, _FEW))
