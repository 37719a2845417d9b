"""The running service's lots: which are open, and which model sorts each."""

from datetime import UTC, datetime

from grainsort.errors import InputError
from grainsort.lots.keeper import Keeper
from grainsort.lots.lot import (
    UNASSIGNED,
    Conflict,
    LotExists,
    OverLimit,
    UnknownLot,
    check_id,
    check_note,
)
from grainsort.lots.open_lot import OpenLot
from grainsort.lots.record import Record
from grainsort.lots.store import StoreError
from grainsort.lots.tally import Tally
from grainsort.model.sorter import Sorter
from grainsort.model.verdicts import Grains, Verdicts
from grainsort.purity import Terms

MAX_OPEN_LOTS = 1024


class Ledger:
    """Used from one thread. No method waits for the disk, and none that refuses changes a thing."""

    def __init__(self, sorter: Sorter, keeper: Keeper) -> None:
        store = self._store = keeper.reader
        self._keeper = keeper
        self._open: dict[str, OpenLot] = {}
        self._last_number = max([store.last_number(), *(r.number for r in keeper.records.values())])
        sorters = {sorter.sha256: sorter}
        for record in ({r.id: r for r in store.open_records()} | keeper.records).values():
            if not (record.closed_at or record.id.startswith(UNASSIGNED)):
                if record.model_sha256 not in sorters:
                    sorters[record.model_sha256] = self._stored_model(record)
                self._open[record.id] = OpenLot(record, sorters[record.model_sha256])
        self.use(sorter)

    def use(self, sorter: Sorter) -> None:
        """Give a model that the keeper has to new lots, and to grains sent without a lot."""
        self.sorter = sorter
        self.unassigned_id = UNASSIGNED + sorter.sha256[:12]
        self._open.pop("", None)

    def sorter_of(self, lot_id: str) -> Sorter:
        lot = self._open.get(lot_id)
        return lot.sorter if lot else self.sorter

    def sort(
        self, lot_id: str, grains: Grains, sender: int, sequence: int
    ) -> tuple[Verdicts, bool]:
        """Sort, count and store a batch. Also says whether it had been counted before."""
        if bool(sender) != bool(sequence):
            raise InputError("give both sender and sequence, each from 1 up, or neither")
        lot = self._open.get(lot_id) or self._open_on_first_use(lot_id)
        verdicts = lot.sorter.classify(grains)
        if new := lot.count(grains, verdicts, sender, sequence):
            self._keeper.keep(lot.record)
        return verdicts, not new

    def open(self, lot_id: str, note: str, terms: Terms) -> OpenLot:
        check_id(lot_id)
        check_note(note)
        if not lot_id or lot_id.startswith(UNASSIGNED):
            raise InputError(f"a lot needs an id, which must not start with {UNASSIGNED!r}")
        if self._find(lot_id):
            raise LotExists(f"there is a lot {lot_id!r} already")
        if len(self._open) - ("" in self._open) >= MAX_OPEN_LOTS:
            raise OverLimit(f"at most {MAX_OPEN_LOTS:,} lots can be open: close one first")
        lot = self._open[lot_id] = OpenLot(self._new_record(lot_id, note, terms), self.sorter)
        self._keeper.keep(lot.record)
        return lot

    def close(self, lot_id: str) -> int:
        """End a lot, if it has not ended, and give its number."""
        check_id(lot_id)
        if not lot_id or lot_id.startswith(UNASSIGNED):
            raise Conflict("the lot for grains sent without one cannot be closed")
        if not (record := self._find(lot_id)):
            raise UnknownLot(f"there is no lot {lot_id!r}")
        if self._open.pop(lot_id, None):
            record.closed_at = datetime.now(UTC)
            self._keeper.keep(record)
        return record.number

    def _find(self, lot_id: str) -> Record | None:
        if lot := self._open.get(lot_id):
            return lot.record
        return self._keeper.records.get(lot_id) or self._store.record(lot_id)

    def _open_on_first_use(self, lot_id: str) -> OpenLot:
        if not lot_id:
            return self._open_unassigned()
        try:
            return self.open(lot_id, "", Terms())
        except LotExists:
            raise Conflict(f"lot {lot_id!r} is closed, and takes no more grains") from None

    def _open_unassigned(self) -> OpenLot:
        record = self._find(self.unassigned_id) or self._new_record(
            self.unassigned_id, "Grains sent without a lot.", Terms()
        )
        # A batch that was counted under the model before may yet be sent again.
        known = [*self._keeper.records.values(), *self._store.open_records()]
        if earlier := [one for one in known if one.id.startswith(UNASSIGNED)]:
            record.receipts = max(earlier, key=lambda one: one.updated_at).receipts
        lot = self._open[""] = OpenLot(record, self.sorter)
        return lot

    def _new_record(self, lot_id: str, note: str, terms: Terms) -> Record:
        self._last_number += 1
        now = datetime.now(UTC)
        return Record(
            number=self._last_number,
            id=lot_id,
            note=note,
            terms=terms,
            model_sha256=self.sorter.sha256,
            opened_at=now,
            updated_at=now,
            tally=Tally(self.sorter.card).to_bytes(),
        )

    def _stored_model(self, record: Record) -> Sorter:
        if content := self._store.model(record.model_sha256):
            return Sorter(content, f"the stored model of lot {record.id!r}")
        raise StoreError(f"{self._store.path} lacks the model of lot {record.id!r}")
