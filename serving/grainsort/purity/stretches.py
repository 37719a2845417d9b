"""A lot's coarse history."""

import numpy as np

from grainsort.purity.arrays import Floats
from grainsort.purity.assessment import Stretch
from grainsort.purity.evidence import Evidence

_LEANING = 30  # In watched grains: how much a stretch's species mix leans on the whole lot's.


def stretches(
    evidence: Evidence, seeds: Floats | None = None, per_500g: float = 0
) -> list[Stretch]:
    """`seeds` are those accepted in the whole lot, by species; `per_500g` is a count of grains.

    They are shared out by where each species' clear rejects fell, so they add up to the lot's.
    """
    steps = np.diff(evidence.marks, axis=0, prepend=0)
    grains, accepted, clear = steps[:, :3].T
    whole = evidence.likeness + 1
    likeness = steps[:, 3:] + _LEANING * evidence.stride * whole / whole.sum()
    likeness *= ((clear + grains / grains.sum()) / likeness.sum(axis=1))[:, None]
    shares = likeness / likeness.sum(axis=0)
    return [
        Stretch(
            grain_count=int(evidence.marks[index, 0]),
            yield_fraction=float(kept / grains[index]),
            seeds_per_500g=None
            if seeds is None or not kept
            else round(min(float(shares[index] @ seeds / kept), 1) * per_500g, 6),
        )
        for index, kept in enumerate(accepted)
    ]
