"""What the sorting path keeps of a lot: histograms and moments, within a fixed size.

Every grain is counted by its score. Some are also watched: their features are summed over a
window, which is judged when it is full. Both go by a grain's place in the lot, so the way that
grains were split into batches changes nothing.
"""

import msgspec
import numpy as np

from grainsort.errors import GrainsortError
from grainsort.model.card import Card
from grainsort.model.reference import CELLS
from grainsort.model.verdicts import Grains, Verdicts
from grainsort.purity.arrays import Floats
from grainsort.purity.cells import Grid
from grainsort.purity.evidence import Evidence
from grainsort.purity.watch import WATCHED, Findings, Watch

STRIDES = (1, 1, 3, 5, 7, 11, 13, 17)
"""One grain in this many is watched, window by window; the last goes on for good. Primes do not
fall in step with a scanner's lanes. Two windows are under 20,000 grains, within which a fault must
alarm."""
MAX_FAULTS = 4
MAX_STRETCHES = 32

_WORTH_SUMMING = 128  # Summing costs much the same for a few grains as for this many.


class _Fault(msgspec.Struct, array_like=True):
    """A spell of faulty windows."""

    grain_count: int
    """At the end of its first window."""
    first: int
    last: int
    severity: float
    failed: list[str]
    sums: bytes


class _Stored(msgspec.Struct, array_like=True):
    """The stored form. Arrays are little-endian; a later release may add fields at the end."""

    grain_count: int = 0
    invalid_count: int = 0
    histogram: bytes = b""
    """Invalid grains are in cell 0."""
    held_grains: bytes = b""
    """Watched grains that are not summed yet."""
    held_cells: bytes = b""
    held_ends: list[tuple[int, int, int]] = []
    """Grains, accepted grains and clear rejects, at the end of each window among them."""
    windows: int = 0
    """How many have been judged."""
    sums: bytes = b""
    """Of the next."""
    likeness: bytes = b""
    """As in `Evidence`, of the windows judged."""
    marks: list[bytes] = []
    faults: list[_Fault] = []


_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(_Stored).decode


class Tally:
    def __init__(self, card: Card, stored: bytes = b"") -> None:
        self._grid = Grid(card.threshold, card.reference.step, card.reference.below)
        self._watch = Watch(card.reference)
        self._width, self._species = len(card.feature_names), len(card.species)
        try:
            self._stored = state = _decode(stored) if stored else _Stored()
            self._histogram = _array(state.histogram, CELLS, "<i8")
            self._sums: Floats = _array(state.sums, self._watch.size)
            self._likeness: Floats = _array(state.likeness, self._species)
        except (ValueError, msgspec.DecodeError) as error:
            raise GrainsortError(f"a lot's stored counts are damaged: {error}") from None
        self._aim()

    @property
    def grain_count(self) -> int:
        return self._stored.grain_count

    @property
    def accepted_count(self) -> int:
        return sum(self._histogram[1::2].tolist())

    @property
    def invalid_count(self) -> int:
        return self._stored.invalid_count

    @property
    def rejected_count(self) -> int:
        return self.grain_count - self.accepted_count - self.invalid_count

    def add(self, grains: Grains, verdicts: Verdicts) -> None:
        """The least that must be done before a batch is stored and answered."""
        state, cells, start = self._stored, self._grid.cells(verdicts.scores, verdicts.accepted), 0
        while start < len(cells):
            left = self._window_end - state.grain_count
            stop = min(len(cells), start + left)
            watched = slice(start + (left - 1) % self._stride, stop, self._stride)
            self._histogram += np.bincount(cells[start:stop], minlength=CELLS)
            state.invalid_count += int(np.count_nonzero(verdicts.invalid[start:stop]))
            state.grain_count += stop - start
            state.held_grains += grains[watched].tobytes()
            state.held_cells += cells[watched].tobytes()
            if stop - start == left:
                state.held_ends.append(self._counts())
                self._aim()
            start = stop
        if len(state.held_cells) >= WATCHED // 2:
            self._sum_held()

    def digest(self) -> None:
        """Work that can wait until the answer has gone. It is optional, and changes no figure."""
        if len(self._stored.held_cells) >= _WORTH_SUMMING:
            self._sum_held()

    def to_bytes(self) -> bytes:
        self._stored.histogram = self._histogram.tobytes()
        return _encode(self._stored)

    def evidence(self) -> Evidence:
        self._sum_held()
        state, histogram, likeness = self._stored, self._histogram.copy(), self._likeness_so_far()
        histogram[0] -= state.invalid_count
        marks = [_array(mark, 3 + self._species) for mark in state.marks]
        if len(marks) > 1 and self.grain_count - marks[-1][0] < (marks[-1][0] - marks[-2][0]) / 4:
            del marks[-1]  # So short a last stretch would be mostly noise.
        if self.grain_count > (marks[-1][0] if marks else 0):
            marks.append(np.concatenate([self._counts(), likeness]))
        return Evidence(
            grain_count=self.grain_count,
            histogram=histogram,
            likeness=likeness,
            stride=self._stride,
            faults=[(one.grain_count, _array(one.sums, len(self._sums))) for one in state.faults],
            latest=self._sums,
            doomed=self._watch.doomed(self._sums),
            marks=np.reshape(marks, (-1, 3 + self._species)),
        )

    def _aim(self) -> None:
        """Find the window that the next grain falls in."""
        window = self._stored.windows + len(self._stored.held_ends)
        later = max(window + 1 - len(STRIDES), 0)
        self._stride = _stride(window)
        self._window_end = WATCHED * (sum(STRIDES[: window + 1]) + later * STRIDES[-1])

    def _counts(self) -> tuple[int, int, int]:
        return self.grain_count, self.accepted_count, int(self._histogram[0]) - self.invalid_count

    def _likeness_so_far(self) -> Floats:
        seen = self._watch.window(self._sums).signs[: self._species]
        return self._likeness + _stride(self._stored.windows) * seen

    def _sum_held(self) -> None:
        state = self._stored
        grains = np.frombuffer(state.held_grains, "<f4").reshape(-1, self._width)
        first = WATCHED - int(self._sums[0])
        cuts = [first + WATCHED * index for index in range(len(state.held_ends))]
        *whole, rest = self._watch.sums(grains, np.frombuffer(state.held_cells, np.uint8), cuts)
        for sums, counts in zip(whole, state.held_ends, strict=True):
            self._sums = self._sums + sums
            self._end_window(counts)
        self._sums = self._sums + rest
        state.sums = self._sums.tobytes()
        state.held_grains, state.held_cells, state.held_ends = b"", b"", []

    def _end_window(self, counts: tuple[int, int, int]) -> None:
        state = self._stored
        if findings := self._watch.judge(self._sums):
            self._note_fault(findings, counts[0])
        self._likeness, self._sums = self._likeness_so_far(), np.zeros(len(self._sums))
        state.likeness = self._likeness.tobytes()
        state.windows += 1
        # Mark every window, then every second one, and so on, so that the marks stay few.
        if state.windows % (1 << ((state.windows - 1) // MAX_STRETCHES).bit_length()) == 0:
            state.marks.append(np.concatenate([counts, self._likeness]).tobytes())
            if len(state.marks) == MAX_STRETCHES:
                del state.marks[::2]

    def _note_fault(self, findings: Findings, grain_count: int) -> None:
        faults, now = self._stored.faults, self._stored.windows
        new = _Fault(
            grain_count, now, now, findings.severity, findings.failed, self._sums.tobytes()
        )
        if faults and (spell := faults[-1]).last == now - 1:
            # The first window of a spell may be only partly faulty. The second tells more.
            if spell.last == spell.first and new.severity > spell.severity:
                spell.severity, spell.failed, spell.sums = new.severity, new.failed, new.sums
            if set(new.failed) <= set(spell.failed):
                spell.last = now
                return
        if len(faults) < MAX_FAULTS:
            faults.append(new)


def _stride(window: int) -> int:
    return STRIDES[min(window, len(STRIDES) - 1)]


def _array(stored: bytes, length: int, kind: str = "<f8") -> np.ndarray:
    return np.frombuffer(stored, kind).reshape(length).copy() if stored else np.zeros(length, kind)
