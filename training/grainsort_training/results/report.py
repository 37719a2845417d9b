"""One self-contained page on a model, for a quality engineer to sign."""

import hashlib
from collections.abc import Sequence
from datetime import date
from pathlib import Path

from grainsort import Sorter
from grainsort.reports import page
from grainsort_training.results import plots, wording
from grainsort_training.results.figures import Figures
from grainsort_training.search.evolution import Search


def write_report(
    path: Path,
    model_name: str,
    sorter: Sorter,
    measured: Sequence[Figures],
    tables: Sequence[Path],
    search: Search | None = None,
) -> None:
    """The last of `measured` gives the verdict and the plots."""
    card, figures = sorter.card, measured[-1]
    with page.plot_style():
        trade_off = plots.trade_off(figures)
        distributions = plots.distributions(figures, card.threshold)
        fitness = search and plots.fitness(search.best_fitness, search.mean_fitness)
    html = page.render(
        "grainsort_training.results",
        "report.html",
        model_name=model_name,
        model_sha256=sorter.sha256,
        card=card,
        figures=figures,
        measured=measured[::-1],
        wording=wording,
        trade_off=trade_off,
        distributions=distributions,
        fitness=fitness,
        tables=[(table.name, _sha256(table)) for table in tables],
        today=date.today(),
    )
    page.write(path, html)


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
