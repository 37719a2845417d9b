"""Ten minutes at one chute's rate, and at ten times that. Give SECONDS [PACE] for another run."""

import sys
import time
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
from harness import table
from servers.timing import CHUTE, MODEL, batches, round_trips

from grainsort import Client, Sorter
from grainsort.lots.archive import Archive
from grainsort.rpc.process import running_server

BATCHES_A_SECOND = CHUTE / 64  # A faster chute fills larger batches in the same 2.1 ms.


def soak(seconds, pace):
    size = round(pace / BATCHES_A_SECOND)
    source = batches(size, 1000)
    tenth = list(islice(cycle(source), round(seconds * BATCHES_A_SECOND / 10)))
    accepted = 10 * Sorter.load(MODEL).classify(np.concatenate(tenth)).accepted.sum()
    times, memory = [], []
    with TemporaryDirectory() as state, running_server(MODEL, Path(state)) as server:
        process, start = psutil.Process(server.process.pid), time.perf_counter()
        with Client(server.address) as client, client.stream("L") as stream:
            for _ in range(10):
                times.append(np.array(round_trips(stream.classify, tenth, pace)))
                memory.append(process.memory_info().rss / 1e6)
        elapsed, cpu = time.perf_counter() - start, sum(process.cpu_times()[:2])
        server.process.kill()
        server.process.wait()
        lot = Archive(Path(state)).lot("L")
    sent = 10 * len(tenth) * size
    assert (lot.grain_count, lot.accepted_count) == (sent, accepted), "the counts are wrong"
    return [
        f"{sent / elapsed:,.0f}",
        size,
        *(f"{ms:.2f}" for ms in np.percentile(times, [50, 99, 99.9, 100])),
        f"{memory[0]:.1f}, {memory[4]:.1f}, {memory[-1]:.1f}",
        f"{cpu / elapsed:.0%}",
        f"{lot.grain_count:,} of {sent:,}",
    ]


if __name__ == "__main__":
    seconds, *paces = map(int, sys.argv[1:] or ["600"])
    times = ["median ms", "p99", "p99.9", "worst"]
    table(
        ["Grains a second", "a batch", *times, "MB at 10, 50, 100%", "of a core", "counted"],
        [soak(seconds, pace) for pace in paces or [CHUTE, 10 * CHUTE]],
    )
