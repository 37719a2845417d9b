"""What the sorting path keeps of a lot: histograms and moments, within a fixed size.

Every grain is counted by its score. Some are also watched: their features are summed over a
window, which is judged as it fills. Both go by a grain's place in the lot, so the way that grains
were split into batches changes nothing.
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
from grainsort.purity.watch import Watch

WATCHED = 1280
"""Grains watched in a window. The first window watches every grain, so that a start is checked."""
STRIDE = 7
"""After it, one grain in this many: a prime, so as not to fall in step with a scanner's lanes."""
WINDOW = WATCHED * STRIDE
MAX_FAULTS = 4
MAX_STRETCHES = 32

_FIRST_CHECK = WATCHED // 8
_MOST_HELD = 128  # Summing costs much the same for a few grains as for this many.


class _Fault(msgspec.Struct, array_like=True):
    found_at: int
    last_seen_at: int
    severity: float
    window: bytes


class _Stored(msgspec.Struct, array_like=True):
    """The stored form. Arrays are little-endian; a later release may add fields at the end."""

    grain_count: int = 0
    invalid_count: int = 0
    histogram: bytes = b""
    held_grains: bytes = b""
    """Watched grains that are not yet in `window`."""
    held_cells: bytes = b""
    window: bytes = b""
    likeness: bytes = b""
    """As in `Evidence`, up to the last full window."""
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
            self._window = _array(state.window, self._watch.size)
            self._likeness = _array(state.likeness, self._species)
        except ValueError as error:
            raise GrainsortError(f"a lot's stored counts are damaged: {error}") from None
        self._next_check = _check_after(state.grain_count)

    @property
    def grain_count(self) -> int:
        return self._stored.grain_count

    @property
    def accepted_count(self) -> int:
        return int(self._histogram[1::2].sum())

    @property
    def invalid_count(self) -> int:
        return self._stored.invalid_count

    @property
    def rejected_count(self) -> int:
        return self.grain_count - self.accepted_count - self.invalid_count

    def add(self, grains: Grains, verdicts: Verdicts) -> None:
        state = self._stored
        cells = self._grid.cells(verdicts.scores, verdicts.accepted)
        state.invalid_count += int(np.count_nonzero(verdicts.invalid))
        start = 0
        while start < len(cells):
            stop = min(len(cells), start + self._next_check - state.grain_count)
            stride = _stride(self._next_check)
            watched = slice(start + -state.grain_count % stride, stop, stride)
            self._histogram += np.bincount(cells[start:stop], minlength=CELLS)
            state.held_grains += grains[watched].tobytes()
            state.held_cells += cells[watched].tobytes()
            state.grain_count += stop - start
            if state.grain_count == self._next_check:
                self._check()
            elif len(state.held_cells) >= _MOST_HELD:
                self._keep(self._latest())
            start = stop

    def to_bytes(self) -> bytes:
        self._stored.histogram = self._histogram.tobytes()
        return _encode(self._stored)

    def evidence(self) -> Evidence:
        state, latest, histogram = self._stored, self._latest(), self._histogram.copy()
        histogram[0] -= state.invalid_count
        likeness = self._likeness_with(latest)
        marks = [_array(mark, 2 + self._species) for mark in state.marks]
        if self.grain_count > (marks[-1][0] if marks else 0):
            marks.append(self._mark(likeness))
        faults = [(fault.found_at, _array(fault.window, len(latest))) for fault in state.faults]
        stacked = np.reshape(marks, (-1, 2 + self._species))
        stride = _stride(self.grain_count)
        return Evidence(self.grain_count, histogram, likeness, stride, faults, latest, stacked)

    def _latest(self) -> Floats:
        grains = np.frombuffer(self._stored.held_grains, "<f4").reshape(-1, self._width)
        cells = np.frombuffer(self._stored.held_cells, np.uint8)
        return self._window + self._watch.sums(grains, cells) if len(cells) else self._window

    def _keep(self, window: Floats) -> None:
        self._window, self._stored.window = window, window.tobytes()
        self._stored.held_grains = self._stored.held_cells = b""

    def _likeness_with(self, window: Floats) -> Floats:
        seen = self._watch.window(window).signs[: self._species]
        return self._likeness + _stride(self._next_check) * seen

    def _mark(self, likeness: Floats) -> Floats:
        return np.concatenate([(self.grain_count, self.accepted_count), likeness])

    def _check(self) -> None:
        window = self._latest()
        if (severity := self._watch.judge(window).severity) > 1:
            self._note_fault(severity, window)
        if self.grain_count >= WATCHED:
            self._likeness = self._likeness_with(window)
            self._stored.likeness = self._likeness.tobytes()
            self._note_history()
            window = np.zeros(len(window))
        self._keep(window)
        self._next_check = _check_after(self.grain_count)

    def _note_fault(self, severity: float, window: Floats) -> None:
        faults, now = self._stored.faults, self.grain_count
        if faults and _check_after(faults[-1].last_seen_at) == now:
            fault = faults[-1]
            # The first window of a spell may be only partly faulty. The second tells more.
            if fault.last_seen_at == fault.found_at and severity > fault.severity:
                fault.severity, fault.window = severity, window.tobytes()
            fault.last_seen_at = now
        elif len(faults) < MAX_FAULTS:
            faults.append(_Fault(now, now, severity, window.tobytes()))

    def _note_history(self) -> None:
        """Mark every window, then every second one, and so on, so that the marks stay few."""
        marks, windows = self._stored.marks, (self.grain_count - WATCHED) // WINDOW
        spacing = 1 << (max(windows - 1, 0) // MAX_STRETCHES).bit_length()
        if windows and windows % spacing == 0:
            marks.append(self._mark(self._likeness).tobytes())
            if len(marks) == MAX_STRETCHES:
                del marks[::2]


def _stride(grain_count: int) -> int:
    return 1 if grain_count <= WATCHED else STRIDE


def _check_after(grain_count: int) -> int:
    """Checks come at 160, 320, 640 and 1,280 grains, and then after every window."""
    if grain_count < WATCHED:
        return _FIRST_CHECK << (grain_count // _FIRST_CHECK).bit_length()
    return grain_count + WINDOW - (grain_count - WATCHED) % WINDOW


def _array(stored: bytes, length: int, kind: str = "<f8") -> np.ndarray:
    return np.frombuffer(stored, kind).reshape(length).copy() if stored else np.zeros(length, kind)
