"""Purity is worked out in a process of its own, so that it never holds the sorter's GIL."""

import asyncio
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from functools import cache
from pathlib import Path
from typing import TypeVar

from grainsort.lots.archive import Archive
from grainsort.lots.lot import Lot
from grainsort.lots.record import Pending
from grainsort.rpc.messages import write_lot
from grainsort.v1.sorter_pb2 import ListLotsResponse

T = TypeVar("T")


class Assessor:
    """Reads the archive in a worker, which starts when it is first needed."""

    def __init__(self, state: Path, pending: Callable[[], Pending]) -> None:
        self._state, self._pending = state, pending
        self._worker: ProcessPoolExecutor | None = None
        self._turn = asyncio.Lock()  # Callers wait here, where one that gives up costs nothing.

    async def lot(self, lot_id: str) -> Lot:
        return await self._ask(_lot, lot_id)

    async def page(self, before: int, size: int) -> ListLotsResponse:
        return await self._ask(_page, before, size)

    def close(self) -> None:
        if self._worker:
            self._worker.shutdown(cancel_futures=True)

    async def _ask(self, job: Callable[..., T], *arguments: object) -> T:
        async with self._turn:
            try:
                return await self._run(job, *arguments)
            except BrokenExecutor:  # The worker was killed.
                self._worker = None
                return await self._run(job, *arguments)

    async def _run(self, job: Callable[..., T], *arguments: object) -> T:
        # Starting a process takes milliseconds, and sorting must not wait for that.
        worker = self._worker = self._worker or await asyncio.to_thread(_start)
        pending = self._pending()
        return await asyncio.wrap_future(worker.submit(job, self._state, pending, *arguments))


def _start() -> ProcessPoolExecutor:
    worker = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _serve_parent)
    worker.submit(int)
    return worker


def _serve_parent() -> None:
    """Give way to the server, leave the terminal's signals to it, and never outlive it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform != "win32":
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        os.nice(10)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(0)


_archive = cache(Archive)


def _lot(state: Path, pending: Pending, lot_id: str) -> Lot:
    return _archive(state).lot(lot_id, pending)


def _page(state: Path, pending: Pending, before: int, size: int) -> ListLotsResponse:
    lots, token = _archive(state).page(before, size, pending)
    return ListLotsResponse(lots=map(write_lot, lots), next_page_token=token)
