"""A batch that has arrived. A large one is sorted on another thread while the server goes on."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from grainsort.errors import InputError
from grainsort.model.sorter import Sorter
from grainsort.model.verdicts import Grains

_LARGE = 8192  # Grains. Fewer are sorted in less time than it takes to hand them over and back.
_thread = ThreadPoolExecutor(1)


class Batch:
    def __init__(
        self, lot_id: str, grains: Grains, sorter: Sorter, sender: int, sequence: int
    ) -> None:
        """`sorter` is the lot's as things stand. A sender and sequence of 0 mean no number."""
        if bool(sender) != bool(sequence):
            raise InputError("give both sender and sequence, each from 1 up, or neither")
        self.lot_id, self.grains, self.sorter = lot_id, grains, sorter
        self.sender, self.sequence = sender, sequence
        self.under_way = None
        if len(grains) >= _LARGE:
            self.under_way = asyncio.wrap_future(_thread.submit(sorter.classify, grains))
