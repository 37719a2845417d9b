"""A lot that takes grains: its model, and its counts in memory."""

import asyncio
from datetime import UTC, datetime

from grainsort.lots.receipts import Receipts
from grainsort.lots.record import Record
from grainsort.lots.tally import Tally
from grainsort.model.sorter import Sorter
from grainsort.model.verdicts import Grains, Verdicts


class OpenLot:
    def __init__(self, record: Record, sorter: Sorter) -> None:
        self.record, self.sorter = record, sorter
        self.receipts = Receipts(record.receipts)
        self._tally = Tally(sorter.card, record.tally)

    def count(self, grains: Grains, verdicts: Verdicts, sender: int, sequence: int) -> bool:
        """Add a batch to the record, unless it is there already, and say whether it was new."""
        if not self.receipts.enter(sender, sequence):
            return False
        self._tally.add(grains, verdicts)
        asyncio.get_running_loop().call_soon(self._tally.digest)  # Once the answer has left.
        record = self.record
        record.tally, record.receipts = self._tally.to_bytes(), self.receipts.to_bytes()
        record.updated_at = datetime.now(UTC)
        return True
