import asyncio

import psutil
import pytest

from grainsort.lots.lot import UnknownLot
from grainsort.lots.record import Pending
from grainsort.lots.store import Store
from grainsort.rpc.server import assessor


def test_an_idle_worker_ends_and_the_next_question_starts_another(tmp_path, monkeypatch, until):
    monkeypatch.setattr(assessor, "IDLE_SECONDS", 0.05)
    Store(tmp_path, writer=True).close()
    others = set(psutil.Process().children())

    async def ask_twice():
        asked = assessor.Assessor(tmp_path, lambda: Pending({}))
        for _ in range(2):
            with pytest.raises(UnknownLot):
                await asked.lot("L")
            await asyncio.to_thread(until, lambda: set(psutil.Process().children()) <= others)
        asked.close()

    asyncio.run(ask_twice())
