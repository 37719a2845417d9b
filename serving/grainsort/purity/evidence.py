"""All that a lot's figures are worked out from."""

from dataclasses import dataclass

from grainsort.purity.arrays import Floats, Ints


@dataclass(frozen=True)
class Evidence:
    grain_count: int
    histogram: Ints
    """Valid grains, by cell."""
    likeness: Floats
    """Clear rejects by the species that they are most like, scaled up from the watched grains."""
    stride: int
    """One grain in this many was watched."""
    faults: list[tuple[int, Floats]]
    """For each spell of faulty windows: the lot's count when it was found, and a window's sums."""
    latest: Floats
    """The sums of the window that is still filling."""
    marks: Floats
    """(stretches, 2 + species): grains, accepted grains and `likeness` up to the end of each."""
