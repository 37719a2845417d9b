"""The whole path on simulated grains: train, serve, sort a lot, and check its purity."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from rich.console import Console

from grainsort import Client, Sorter, Terms
from grainsort.reports.summary import print_lot
from grainsort.rpc.process import running_server
from grainsort.tables import read_labelled
from grainsort_training import pipeline
from grainsort_training.results import summary
from grainsort_training.settings import Settings
from grainsort_training.simulator import simulate

TRAINING_GRAINS, LOT_GRAINS, BATCH = 12_000, 300_000, 256
FEED = {"wheat": 0.99, "rye": 0.004, "barley": 0.004, "oats": 0.002}
TERMS = Terms(limit="certified")


def run() -> None:
    console = Console(highlight=False)
    with TemporaryDirectory(prefix="grainsort-demo-") as folder:
        table, model = Path(folder, "grains.csv"), Path(folder, "wheat.onnx")
        console.print(f"[bold]1. Train on {TRAINING_GRAINS:,} simulated grains")
        simulate(TRAINING_GRAINS, seed=1).write(table)
        with summary.progress() as stage:
            trained = pipeline.train(read_labelled([table]), Settings(simulated=True), stage)
        model.write_bytes(trained.content)
        summary.print_training(Path(model.name), Sorter(trained.content), [trained.figures])

        dirt = 1 - FEED["wheat"]
        console.print(f"\n[bold]2. Stream a simulated lot with {dirt:.0%} other cereals over gRPC")
        feed = simulate(LOT_GRAINS, seed=2, mix=FEED)
        batches = np.array_split(feed.features, LOT_GRAINS // BATCH)
        with running_server(model, Path(folder)) as server, Client(server.address) as client:
            client.open_lot("demo", note="simulated grains", terms=TERMS)
            verdicts = client.classify_batches(batches, lot="demo")
            accepted = np.concatenate([each.accepted for each in verdicts])
            lot = client.close_lot("demo")
    print_lot(lot, console)

    purity = float(feed.wanted[accepted].mean())
    console.print("\n[bold]3. The simulated truth, which the service never saw")
    console.print(
        f"Purity {purity:.3%}, or {(1 - purity) * TERMS.grains_per_500g:.1f} seeds per 500 g; "
        f"{accepted[feed.wanted].mean():.1%} of the wheat kept."
    )
    if lot.purity:
        estimate, low, high = lot.purity.estimate, lot.purity.low, lot.purity.high
        console.print(f"The service estimated {estimate:.3%} ({low:.3%} to {high:.3%}).")
