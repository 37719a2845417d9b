"""Reading the service once a second, however many are watching."""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from threading import Event, Thread

from grainsort.errors import GrainsortError
from grainsort.lots.lot import Lot, UnknownLot, check_id
from grainsort.rpc.client import Client

PERIOD_SECONDS = 1.0
STALE_SECONDS = 5.0
"""A reading older than this is not shown: the service has hung."""

_LOTS = 50  # The newest, among which the one that is taking grains is looked for.
_RATE_READINGS = 4


@dataclass(frozen=True)
class Reading:
    problem: str | None = None
    """Why the service could not be read. If set, there are no figures."""
    lot: Lot | None = None
    recent: list[Lot] = field(default_factory=list)
    grains_per_second: float | None = None
    taken: float = field(default_factory=time.monotonic)


class Poller:
    def __init__(self, client: Client, lot_id: str | None = None) -> None:
        check_id(lot_id or "")
        self._client, self.lot_id = client, lot_id
        self._reading = Reading("waiting for its first answer")
        self._totals: deque[tuple[float, int]] = deque(maxlen=_RATE_READINGS)
        self._counts: dict[str, int] = {}

    @property
    def reading(self) -> Reading:
        reading = self._reading
        age = time.monotonic() - reading.taken
        if age > STALE_SECONDS and not reading.problem:
            return Reading(f"it has not answered for {age:.0f} seconds")
        return reading

    @contextmanager
    def running(self) -> Iterator[None]:
        stop = Event()
        Thread(target=self._run, args=[stop], daemon=True).start()
        try:
            yield
        finally:
            stop.set()

    def _run(self, stop: Event) -> None:
        while not stop.is_set():
            try:
                self._reading = self._read()
            except GrainsortError as error:
                self._reading = Reading(str(error))
                self._totals.clear()
            stop.wait(PERIOD_SECONDS)

    def _read(self) -> Reading:
        recent, lot = {each.id: each for each in self._client.lots(_LOTS)}, None
        with suppress(UnknownLot):
            if lot_id := self.lot_id or self._followed(list(recent.values())):
                lot = recent[lot_id] = self._client.lot(lot_id)
        lots = list(recent.values())
        return Reading(None, lot, lots, self._rate(lots))

    def _followed(self, recent: list[Lot]) -> str | None:
        """The lot that last took grains. Among several that run at once, the page stays on one."""
        latest = max(recent, key=lambda lot: (lot.grain_count > 0, lot.updated_at), default=None)
        if latest and (shown := self._reading.lot):
            for lot in recent:
                lag = (latest.updated_at - lot.updated_at).total_seconds()
                if (
                    lot.id == shown.id
                    and lot.state == "open"
                    and lot.grain_count
                    and lag < STALE_SECONDS
                ):
                    return lot.id
        return latest.id if latest else None

    def _rate(self, recent: list[Lot]) -> float | None:
        """Grains a second into all these lots, over the last few readings."""
        new = sum(max(lot.grain_count - self._counts.get(lot.id, 0), 0) for lot in recent)
        self._counts = {lot.id: lot.grain_count for lot in recent}
        self._totals.append((time.monotonic(), self._totals[-1][1] + new if self._totals else 0))
        (start, first), (end, last) = self._totals[0], self._totals[-1]
        return (last - first) / (end - start) if end > start else None
