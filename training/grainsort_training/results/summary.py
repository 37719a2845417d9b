"""Training and evaluation in the terminal, and as JSON."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
from rich.console import Console
from rich.progress import Progress
from rich.table import Table

from grainsort import Sorter
from grainsort.reports.text import literal
from grainsort_training.results import wording
from grainsort_training.results.figures import Figures


@contextmanager
def progress() -> Iterator[Callable[[str], Callable[[float], None]]]:
    """A bar for each stage of a training, on standard error. A log gets one line a stage."""
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bars:

        def stage(name: str) -> Callable[[float], None]:
            if not console.is_terminal:
                console.print(f"{name}...", highlight=False)
            task = bars.add_task(name, total=1.0)
            return lambda share: bars.advance(task, share)

        yield stage


def training_json(out: Path, sorter: Sorter, measured: Sequence[Figures]) -> dict[str, Any]:
    """The top level holds the figures that give the verdict: the validation table's, if any."""
    card = sorter.card
    return measured[-1].as_json() | {
        "model": str(out),
        "model_sha256": sorter.sha256,
        "feature_names": card.feature_names,
        "threshold": card.threshold,
        "promise": msgspec.to_builtins(card.promise),
        "promised_species": [species.name for species in card.species if species.promised],
        "caveats": wording.promise(card),
        "training": measured[0].as_json(),
    }


def print_training(out: Path, sorter: Sorter, measured: Sequence[Figures]) -> None:
    console, card = Console(highlight=False, emoji=False), sorter.card
    _say(console, [f"Wrote {out}: {wording.network(card)} on {', '.join(card.feature_names)}."])
    for figures in measured:
        _print_figures(console, figures)
    console.print()
    _print_verdict(console, measured[-1])
    notes = [note for figures in measured for note in figures.notes]
    _say(console, [*wording.promise(card), *wording.feeds(card), *notes])


def print_evaluation(sorter: Sorter, figures: Figures) -> None:
    console = Console(highlight=False, emoji=False)
    _print_verdict(console, figures)
    _say(console, figures.notes)
    _print_figures(console, figures)
    if sorter.card.provenance.simulated:
        _say(console, ["The model was trained on simulated grains."])


def _print_verdict(console: Console, figures: Figures) -> None:
    colour = "green" if figures.criteria_met else "red"
    headline, detail = wording.verdict(figures)
    console.print(f"[bold {colour}]{headline}:[/] {literal(detail)}", soft_wrap=True)


def _print_figures(console: Console, figures: Figures) -> None:
    console.print(f"\n[bold]{wording.heading(figures)}")
    table = Table(box=None, pad_edge=False, header_style="dim")
    for index, name in enumerate(wording.COLUMNS):
        table.add_column(name, justify="right" if index else "left", overflow="fold")
    for row in wording.rows(figures):
        table.add_row(*map(literal, row))
    console.print(table)


def _say(console: Console, lines: Sequence[str]) -> None:
    for line in lines:
        console.print(literal(line), soft_wrap=True)
