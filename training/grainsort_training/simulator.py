"""Simulated kernels of wheat, rye, barley and oats, as a scanner would measure them.

Only two figures come from publications: wheat averages about 7.1 x 3.3 mm and barley 8.9 x 3.3 mm.
Every other number here is an assumption, chosen to give a plausible and suitably hard task.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from grainsort import InputError
from grainsort_training.arrays import Floats, Ints

FEATURES = ["length_mm", "width_mm", "thickness_mm", "area_mm2", "perimeter_mm", "tip_width_mm"]

# A variety's median length, width and thickness (mm); the share of its bounding box that it
# fills; its perimeter over length^0.7 * width^0.3; and the width near its tip over the widest.
VARIETIES = {
    "barley": [
        (8.0, 3.40, 2.75, 0.735, 3.01, 0.47),
        (9.1, 3.30, 2.60, 0.695, 3.03, 0.41),
        (9.6, 3.20, 2.50, 0.690, 3.05, 0.39),
    ],
    "oats": [
        (8.0, 2.80, 2.40, 0.740, 3.04, 0.45),  # Without its hull.
        (10.4, 2.80, 2.25, 0.685, 3.12, 0.36),
        (11.2, 2.70, 2.15, 0.680, 3.17, 0.34),
    ],
    "rye": [
        (7.5, 2.72, 2.55, 0.745, 3.03, 0.465),
        (7.9, 2.60, 2.45, 0.735, 3.05, 0.45),
        (8.3, 2.55, 2.40, 0.730, 3.08, 0.43),
    ],
    "wheat": [
        (6.8, 3.50, 3.05, 0.775, 2.97, 0.57),
        (7.1, 3.40, 2.95, 0.770, 2.98, 0.55),
        (7.2, 3.35, 2.90, 0.765, 2.99, 0.54),
        (7.3, 3.00, 2.70, 0.757, 3.01, 0.50),  # Slender, and close to the first rye.
    ],
}

# Kernels vary in the logarithms of those six: together, as plump or shrivelled, and each alone.
_PLUMPNESS = np.array([0.045, 0.070, 0.065, 0.004, -0.002, 0.010])
_ALONE = np.array([0.040, 0.040, 0.045, 0.018, 0.009, 0.055])
SPREAD = np.outer(_PLUMPNESS, _PLUMPNESS) + np.diag(_ALONE**2)

# Each feature as a product of powers of the six.
POWERS = np.array(
    [
        [1.0, 0.0, 0, 0, 0, 0],
        [0.0, 1.0, 0, 0, 0, 0],
        [0.0, 0.0, 1, 0, 0, 0],
        [1.0, 1.0, 0, 1, 0, 0],
        [0.7, 0.3, 0, 0, 1, 0],
        [0.0, 1.0, 0, 0, 0, 1],
    ]
)


@dataclass(frozen=True)
class Simulated:
    features: NDArray[np.float32]
    """(n, 6), in the order of `FEATURES`."""
    codes: Ints
    """(n,), an index into `species`."""
    species: list[str]

    @property
    def labels(self) -> NDArray[np.str_]:
        return np.array(self.species)[self.codes]

    @property
    def wanted(self) -> NDArray[np.bool_]:
        return np.asarray(self.codes == self.species.index("wheat"))

    def write(self, path: Path) -> None:
        from grainsort.tables import write_table  # Loads Polars.

        write_table(path, dict(zip(FEATURES, self.features.T, strict=True), species=self.labels))


def simulate(grains: int, seed: int = 0, mix: Mapping[str, float] | None = None) -> Simulated:
    """`grains` kernels in random order. `mix` gives each species' share (default: equal)."""
    species = list(VARIETIES)
    mix = dict.fromkeys(species, 1.0) if mix is None else mix
    shares = np.array([mix.get(name, 0.0) for name in species])
    if mix.keys() - set(species) or shares.min() < 0 or not shares.sum() > 0:
        raise InputError(f"a mix gives shares, not all zero, of {', '.join(species)}")
    rng = np.random.default_rng(seed)
    ends = np.rint(np.cumsum(shares) / shares.sum() * grains).astype(int)
    codes = rng.permutation(np.repeat(np.arange(len(species)), np.diff(ends, prepend=0)))
    features = np.empty((grains, len(FEATURES)), np.float32)
    for code, name in enumerate(species):
        features[codes == code] = _measure(name, int(np.sum(codes == code)), rng)
    return Simulated(features, codes, species)


def _measure(species: str, count: int, rng: np.random.Generator) -> Floats:
    traits = rng.choice(np.log(VARIETIES[species]), count)
    traits += rng.multivariate_normal(np.zeros(len(SPREAD)), SPREAD, count, method="cholesky")
    return np.asarray(np.exp(traits @ POWERS.T).round(3))
