"""Purity is worked out in a process of its own (`worker`), so it never holds the sorter's GIL."""

import asyncio
import pickle
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from grainsort.errors import GrainsortError
from grainsort.lots.record import Pending
from grainsort.v1.sorter_pb2 import ListLotsResponse, Lot

IDLE_SECONDS = 30.0
"""With no question for this long, the worker ends and gives its memory back."""


class Assessor:
    """Starts the worker when it is needed, and again if it dies."""

    def __init__(self, state: Path, pending: Callable[[], Pending]) -> None:
        self._state, self._pending = state, pending
        self._worker: subprocess.Popen[bytes] | None = None
        self._dismissal: asyncio.TimerHandle | None = None
        # Callers queue for this thread, and one that gives up leaves the queue.
        self._thread = ThreadPoolExecutor(1)

    async def lot(self, lot_id: str) -> Lot:
        return Lot.FromString(await self._ask("lot", lot_id))

    async def page(self, before: int, size: int) -> ListLotsResponse:
        return ListLotsResponse.FromString(await self._ask("page", before, size))

    def close(self) -> None:
        if self._dismissal:
            self._dismissal.cancel()
        if worker := self._worker:
            worker.kill()  # Or one that hangs would keep the server from stopping.
        self._thread.shutdown(cancel_futures=True)
        self._end_worker()

    async def _ask(self, job: str, *arguments: object) -> bytes:
        question = job, arguments, self._pending()
        if self._dismissal:
            self._dismissal.cancel()
        later = asyncio.get_running_loop().call_later
        self._dismissal = later(IDLE_SECONDS, self._thread.submit, self._end_worker)
        answer = await asyncio.wrap_future(self._thread.submit(self._exchange, question))
        if isinstance(answer, GrainsortError):
            raise answer
        return bytes(answer)

    def _exchange(self, question: object) -> Any:
        for _ in range(2):
            self._worker = self._worker or subprocess.Popen(
                # -P keeps files in the working folder from passing for modules.
                [sys.executable, "-P", "-m", f"{__package__}.worker", self._state],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
            )
            assert self._worker.stdin
            assert self._worker.stdout
            try:
                pickle.dump(question, self._worker.stdin)
                self._worker.stdin.flush()
                return pickle.load(self._worker.stdout)
            except (OSError, EOFError, pickle.UnpicklingError):
                self._end_worker()
        return GrainsortError("the lot's figures could not be worked out: see the server's log")

    def _end_worker(self) -> None:
        if worker := self._worker:
            self._worker = None
            with suppress(OSError), worker:
                worker.kill()
