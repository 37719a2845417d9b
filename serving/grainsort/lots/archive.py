"""Lots with their figures, read from a state folder whether or not a server is using it."""

import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from msgspec.structs import asdict

from grainsort.lots.journal import Journal
from grainsort.lots.lot import UNASSIGNED, Lot, UnknownLot, check_id
from grainsort.lots.record import Pending, Record
from grainsort.lots.store import Store, StoreError

PAGE_SIZE = 500
_PAGE_SECONDS = 0.5  # An open lot has to be assessed, so a page of those is cut short.
_NEWEST = 2**63 - 1


class Archive:
    """Reads like a `Client`. A server passes what is `pending`; otherwise the journal tells."""

    def __init__(self, state: Path) -> None:
        self._state = state
        self._headlines: dict[str, tuple[int, Lot]] = {}

    def lot(self, lot_id: str = "", pending: Pending | None = None) -> Lot:
        """A lot; with no id, the latest for grains that were sent without one."""
        check_id(lot_id)
        pending = pending or self._journalled()
        with closing(Store(self._state)) as store:
            if not lot_id:
                known = [*pending.records.values(), *store.open_records()]
                if not (unassigned := [one for one in known if one.id.startswith(UNASSIGNED)]):
                    raise UnknownLot("no grains have been sent without a lot: give a lot id")
                lot_id = max(unassigned, key=lambda one: one.updated_at).id
            record = _latest(lot_id, store, pending)
            return store.figures(record.number) or _assess(record, store, pending)

    def lots(self) -> Iterator[Lot]:
        """Every lot's headline figures, newest first."""
        before = _NEWEST
        while before:
            lots, before = self.page(before)
            yield from lots

    def page(
        self, before: int = 0, size: int = 0, pending: Pending | None = None
    ) -> tuple[list[Lot], int]:
        """The newest lots numbered below `before`, and where to go on: 0 after the last."""
        before, size = min(before or _NEWEST, _NEWEST), min(size or PAGE_SIZE, PAGE_SIZE)
        pending, deadline = pending or self._journalled(), time.monotonic() + _PAGE_SECONDS
        with closing(Store(self._state)) as store:
            found: dict[int, tuple[str, Lot | None]] = {
                one.number: (one.id, None) for one in pending.records.values()
            }
            found |= {row[0]: row[1:] for row in store.headlines(before, size + 1)}
            numbers = sorted((number for number in found if number < before), reverse=True)
            lots = []
            for lot_id, fixed in (found[number] for number in numbers[:size]):
                lots.append(fixed or self._headline(lot_id, store, pending))
                if time.monotonic() > deadline:
                    break
        return lots, numbers[len(lots) - 1] if len(lots) < len(numbers) else 0

    def _journalled(self) -> Pending:
        # Read before the database: a record leaves the journal only once it is in there.
        return Pending(Journal(self._state).read())

    def _headline(self, lot_id: str, store: Store, pending: Pending) -> Lot:
        record = _latest(lot_id, store, pending)
        revision, lot = self._headlines.get(lot_id, (0, None))
        if not lot or revision != record.revision or lot.saved == (lot_id in pending.unsaved):
            lot = _assess(record, store, pending).headline()
            self._headlines[lot_id] = record.revision, lot
        return lot


def _latest(lot_id: str, store: Store, pending: Pending) -> Record:
    if records := [one for one in (store.record(lot_id), pending.records.get(lot_id)) if one]:
        return max(records, key=lambda one: one.revision)
    raise UnknownLot(f"there is no lot {lot_id!r}")


def _assess(record: Record, store: Store, pending: Pending) -> Lot:
    # Closed lots are read without these, and so without the time it takes to import NumPy.
    from grainsort.lots.tally import Tally
    from grainsort.purity.estimate import assess

    card = pending.cards.get(record.model_sha256) or store.card(record.model_sha256)
    if not card:
        raise StoreError(f"{store.path} lacks the model of lot {record.id!r}")
    tally = Tally(card, record.tally)
    return Lot(
        **asdict(assess(card, tally.evidence(), record.terms, bool(record.closed_at))),
        id=record.id,
        state="closed" if record.closed_at else "open",
        note=record.note,
        terms=record.terms,
        model_sha256=record.model_sha256,
        opened_at=record.opened_at,
        updated_at=record.updated_at,
        closed_at=record.closed_at,
        saved=record.id not in pending.unsaved,
        grain_count=tally.grain_count,
        accepted_count=tally.accepted_count,
        rejected_count=tally.rejected_count,
        invalid_count=tally.invalid_count,
        yield_fraction=tally.accepted_count / tally.grain_count if tally.grain_count else None,
    )
