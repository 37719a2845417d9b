"""Getting records to the disk: into the journal at once, into the database moments later."""

import asyncio
import logging
from copy import copy
from pathlib import Path

from msgspec.structs import replace

from grainsort.lots.journal import Journal
from grainsort.lots.lot import Lot
from grainsort.lots.record import Pending, Record
from grainsort.lots.store import Store, StoreError
from grainsort.model.card import Card
from grainsort.model.sorter import Sorter

SAVE_SECONDS = 0.4
"""The pause before a commit. With the commit's own time, it is what a power cut can lose."""

_log = logging.getLogger(__name__)


class Keeper:
    """The state folder's one writer. What the disk refuses is held, and offered again."""

    def __init__(self, state: Path) -> None:
        self._store, self._journal = Store(state, writer=True), Journal(state)
        self.reader = Store(state)
        """For the sorting thread, which must not wait for a commit."""
        self.records: dict[str, Record] = {}
        """By lot id, those that are ahead of the database."""
        self._models: dict[str, tuple[Card, bytes]] = {}
        self._figures: dict[int, Lot] = {}
        self._not_journalled: set[str] = set()
        self._failing = False
        self._due, self._saving = asyncio.Event(), asyncio.Lock()
        for record in self._journal.read().values():
            self._recover(record)

    def keep(self, record: Record) -> None:
        """Take note of a change to `record`. Once this returns, killing the process loses none."""
        record.revision += 1
        self.records[record.id] = record
        self._due.set()
        try:
            self._journal.write(record)
        except OSError:
            self._not_journalled.add(record.id)
        else:
            self._not_journalled.discard(record.id)

    def keep_model(self, sorter: Sorter) -> None:
        self._models[sorter.sha256] = sorter.card, sorter.content

    def keep_figures(self, number: int, lot: Lot) -> None:
        self._figures[number] = replace(lot, saved=True)

    def pending(self) -> Pending:
        return Pending(
            {lot_id: copy(record) for lot_id, record in self.records.items()},
            {sha256: card for sha256, (card, _) in self._models.items()},
            {lot_id for lot_id in self.records if not self.is_saved(lot_id)},
        )

    def is_saved(self, lot_id: str) -> bool:
        return lot_id not in self.records or not (self._failing or lot_id in self._not_journalled)

    async def run(self) -> None:
        """Commit for ever, sleeping while nothing changes."""
        while await self._due.wait():
            await asyncio.sleep(SAVE_SECONDS)
            await self.save()

    async def save(self) -> None:
        """Commit now. A caller that is cancelled leaves the commit to finish."""
        await asyncio.shield(self._save())

    async def close(self) -> None:
        await self.save()
        for lot_id in self._journal.read().keys() - self.records.keys():
            if record := self._store.record(lot_id):
                self._journal.forget(record.number)
        self._journal.close()
        self._store.checkpoint()
        self._store.close()
        # Closed last, a reader leaves WAL's files in place: a start on a full disk needs them.
        self.reader.close()
        if lost := sorted(self._not_journalled):
            raise StoreError(f"the disk refused the latest counts of these lots: {', '.join(lost)}")

    async def _save(self) -> None:
        async with self._saving:
            self._due.clear()
            models, figures = dict(self._models), dict(self._figures)
            records = [copy(record) for record in self.records.values()]
            try:
                await asyncio.to_thread(self._store.write, models, records, figures)
            except StoreError as error:
                if not self._failing:
                    _log.error("%s; sorting goes on, and counts are held in memory", error)
                self._failing = True
                self._due.set()
                return
            if self._failing:
                _log.info("the disk takes writes again: all counts are saved")
            self._failing = False
            self._models = {key: new for key, new in self._models.items() if key not in models}
            self._figures = {key: new for key, new in self._figures.items() if key not in figures}
            for record in records:
                if self.records[record.id].revision == record.revision:
                    del self.records[record.id]
                    self._not_journalled.discard(record.id)
                    if record.closed_at:
                        self._journal.forget(record.number)

    def _recover(self, record: Record) -> None:
        stored = self._store.record(record.id)
        if not stored or stored.revision < record.revision:
            if self._store.model(record.model_sha256):
                self.records[record.id] = record
                return
            _log.error("lot %r is lost: its model was never stored", record.id)
        self._journal.forget(record.number)
