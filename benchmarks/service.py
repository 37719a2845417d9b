"""The service beside KServe and MLServer on one model file, with a bare echo as the floor.

Linux only. Name sections to run only those: round_trip, throughput, paths, polling, footprint.
"""

import subprocess
import sys
import time
from contextlib import ExitStack
from functools import partial

import numpy as np
from harness import table
from servers.contenders import PORTS, Echo, Inference, isolate, started
from servers.timing import CHUTE, MODEL, batches, in_turns, round_trips

from grainsort import Client, Sorter

PEERS = ["KServe", "MLServer"]
POLLER = """
import sys, grainsort
with grainsort.Client(sys.argv[1]) as client:
    for _ in sys.stdin:
        print(client.lot("L").purity is not None, flush=True)
"""


def round_trip(servers, ours, peers, echo):
    with ours.stream("L") as stream:
        calls = {
            "grainsort, stream": stream.classify,
            "grainsort, single calls": partial(ours.classify, lot="L"),
            "grainsort, Open Inference Protocol": Inference(servers["grainsort"].address).classify,
            **{name: peer.classify for name, peer in peers.items()},
            "bare echo, stream": echo.stream,
            "bare echo, single calls": echo.classify,
        }
        small = batches(64, 200)
        for title, pace, turns in ("back to back", None, 30), ("at 30,000 a second", CHUTE, 15):
            measures = {
                name: partial(round_trips, call, small, pace) for name, call in calls.items()
            }
            times = {k: np.percentile(v, [50, 99]) for k, v in in_turns(measures, turns).items()}
            best = np.min([times[name] for name in PEERS], axis=0)
            table(
                [f"64 grains, {title}", "median ms", "p99 ms", "median / best peer", "p99 / best"],
                [
                    [name, *(f"{ms:.3f}" for ms in both), *(f"{r:.2f}" for r in both / best)]
                    for name, both in times.items()
                ],
            )


def throughput(servers, ours, peers, echo):
    def rate(classify_batches, source):
        start = time.perf_counter()
        for _ in classify_batches(source):
            pass
        return [len(source) * len(source[0]) / (time.perf_counter() - start) / 1e6]

    calls = {
        "grainsort, `classify_batches`": partial(ours.classify_batches, lot="L"),
        "grainsort, Open Inference Protocol": Inference(
            servers["grainsort"].address
        ).classify_batches,
        **{name: peer.classify_batches for name, peer in peers.items()},
        "bare echo, stream": echo.classify_batches,
    }
    rows = {name: [name] for name in calls}
    for source in batches(256, 1000), batches(16_384, 200):
        measures = {name: partial(rate, call, source) for name, call in calls.items()}
        measures["MLServer"] = partial(rate, calls["MLServer"], source[: len(source) // 5])
        rates = {name: np.median(values) for name, values in in_turns(measures, 11).items()}
        for name, row in rows.items():
            row += f"{rates[name]:.2f}", f"{rates[name] / max(rates[peer] for peer in PEERS):.2f}"
    header = ["M grains a second", "256 a batch", "/ best peer", "16,384 a batch", "/ best peer"]
    table(header, rows.values())


def paths(servers, ours, peers, echo):
    inference = Inference(servers["grainsort"].address)
    with ours.stream("L") as stream:
        calls = {
            "`stream.classify`": stream.classify,
            "`classify`": partial(ours.classify, lot="L"),
            "Open Inference Protocol, raw": inference.classify,
            "Open Inference Protocol, typed": inference.classify_typed,
        }
        sizes, rows = {1: 100, 3000: 50, 50_000: 5, 1_000_000: 1}, {name: [name] for name in calls}
        for size, count in sizes.items():
            source = batches(size, count)
            able = {name: call for name, call in calls.items() if size < 2**16 or "`" in name}
            times = in_turns({k: partial(round_trips, v, source) for k, v in able.items()}, 5)
            for name, row in rows.items():
                row.append(f"{np.median(times[name]):.2f}" if name in times else "over the limit")
    table(["Median ms, by grains in a call", *(f"{size:,}" for size in sizes)], rows.values())


def polling(servers, ours, peers, echo):
    """Seconds of sorting by turns, in every other of which another process asks for the lot."""
    second = batches(64, CHUTE // 64)
    command = [sys.executable, "-c", POLLER, servers["grainsort"].address]
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as poller,
        ours.stream("L") as stream,
    ):

        def polled():
            poller.stdin.write(b"\n")
            poller.stdin.flush()
            times = round_trips(stream.classify, second, CHUTE)
            assert poller.stdout.readline() == b"True\n", "no purity was worked out"
            return times

        alone = partial(round_trips, stream.classify, second, CHUTE)
        times = in_turns({"not polled": alone, "polled each second": polled}, 40)
    p99 = {name: np.percentile(values, 99) for name, values in times.items()}
    table(
        ["64 grains, at 30,000 a second", "median ms", "p99 ms", "p99 / not polled"],
        [
            [k, f"{np.median(v):.3f}", f"{p99[k]:.3f}", f"{p99[k] / p99['not polled']:.2f}"]
            for k, v in times.items()
        ],
    )


def footprint(*_):
    """Fresh servers, each after the same 2,000 batches of 64 grains."""
    small, rows = batches(64, 2000), {}
    for name in "grainsort", *PEERS:
        starts = []
        for _ in range(4):
            with started(name, MODEL, small[0]) as server:
                starts.append(server.ready_seconds)
        with started(name, MODEL, small[0]) as server:
            round_trips(Inference(server.address).classify, small)
            ready = f"{np.median([*starts, server.ready_seconds]):.2f}"
            rows[name] = server.megabytes(), ready, idle(server)
            if name == "grainsort":
                with Client(server.address) as client:
                    client.lot()
                rows["grainsort, while asked for purity"] = server.megabytes(), "", idle(server)
    leanest = np.min([rows[name][0] for name in PEERS], axis=0)
    table(
        ["Server", "resident MB (/ leanest)", "private MB (/ leanest)", "ready, s", "idle CPU"],
        [
            [name, *map("{:.0f} ({:.2f})".format, megabytes, megabytes / leanest), *rest]
            for name, (megabytes, *rest) in rows.items()
        ],
    )


def idle(server):
    time.sleep(2)
    before = server.cpu_seconds()
    time.sleep(5)
    return f"{(server.cpu_seconds() - before) / 5:.2%}"


def main(sections):
    (probe,) = batches(2000, 1)
    with ExitStack() as stack:
        servers = {name: stack.enter_context(started(name, MODEL, probe)) for name in PORTS}
        ours = stack.enter_context(Client(servers["grainsort"].address))
        peers = {name: Inference(servers[name].address) for name in PEERS}
        expected = Sorter.load(MODEL).classify(probe).accepted
        answers = ours.classify(probe).accepted, *(peer.classify(probe) for peer in peers.values())
        assert all((accepted == expected).all() for accepted in answers), "the verdicts differ"
        for section in round_trip, throughput, paths, polling:
            if section.__name__ in sections or not sections:
                section(servers, ours, peers, Echo(servers["echo"].address))
    if "footprint" in sections or not sections:
        footprint()


if __name__ == "__main__":
    isolate()
    main(sys.argv[1:])
