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
    """At least one grain in this many was watched."""
    faults: list[tuple[int, Floats]]
    """For each spell of faulty windows: the lot's count when it was found, and a window's sums."""
    latest: Floats
    """The sums of the window that is still filling."""
    doomed: bool
    """Whether that window will fail, whatever else comes."""
    marks: Floats
    """(stretches, 3 + species): up to each end, the grains, accepted, clear rejects, `likeness`."""
