"""The report's three plots. Call them inside `plot_style`."""

from itertools import cycle

import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter, PercentFormatter

from grainsort.reports.page import COLOURS, GOOD, MUTED, image
from grainsort.reports.text import printable
from grainsort_training.arrays import Floats
from grainsort_training.results.figures import (
    BINS,
    LEAST_KEPT,
    LEAST_REJECTED,
    STEP,
    Figures,
    Outcome,
)

_MERGED = 16  # Bins of a histogram that are drawn as one.
_DRAWN = len(COLOURS) - 1  # The most species with a line of their own.


def trade_off(figures: Figures) -> Markup:
    """Wanted grain kept against rejection, as the threshold moves."""
    figure = Figure()
    axes, kept = figure.add_subplot(), _passing(figures.of("wanted"))
    floor = min(0.5 / figures.rejected.count, 1e-3)  # A logarithmic axis has no place for none.
    leak, allowed = max(1 - figures.rejected.value, floor), 1 - LEAST_REJECTED
    lines = [
        axes.fill_between([floor / 2, allowed], LEAST_KEPT, 1, color=GOOD, alpha=0.13, lw=0),
        *axes.plot(_passing(figures.of("unwanted")).clip(floor), kept, color="black", lw=2),
        *axes.plot(leak, figures.kept.value, "o", color="black", mfc="gold", ms=10, zorder=3),
    ]
    names = ["criteria met", "all unwanted", "operating point"]
    for outcome, colour in _coloured(figures):
        if outcome.role == "unwanted" and len(figures.of("unwanted")) > 1:
            lines += axes.plot(_passing([outcome]).clip(floor), kept, color=colour, lw=1)
            names.append(_name(outcome))
    lowest = max(0, min(figures.kept.value, LEAST_KEPT) - 0.15)
    axes.set(xscale="log", xlim=(max(0.3, min(2 * leak, 1)), floor / 1.3), ylim=(lowest, 1.003))
    axes.set(
        xlabel="Unwanted grains rejected (at the right edge: all)", ylabel="Wanted grains kept"
    )
    axes.xaxis.set_major_formatter(FuncFormatter(lambda leak, _: f"{100 - 100 * leak:.8g}%"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    figure.legend(lines, names, loc="outside right center")
    return image(figure, "Wanted grains kept against unwanted grains rejected")


def distributions(figures: Figures, threshold: float) -> Markup:
    figure = Figure()
    axes = figure.add_subplot()
    edges = threshold + STEP * (np.arange(0, BINS + 1, _MERGED) - BINS // 2)
    lines, names = [axes.axvline(threshold, color="black", ls="--")], ["threshold"]
    used = np.arange(len(edges) - 1) == len(edges) // 2
    for outcome, colour in _coloured(figures):
        counts = outcome.histogram.reshape(-1, _MERGED).sum(axis=1)
        lines += axes.step(edges, np.r_[0, counts] + 1e-3, color=colour)
        names.append(_name(outcome))
        used |= counts > 0
    tallest = max(each.count for each in figures.outcomes)
    axes.set(xlim=(edges[:-1][used][0] - 1, edges[1:][used][-1] + 1), ylim=(0.6, tallest))
    axes.set(xlabel="Score (accepted to the right of the threshold)", ylabel="Grains", yscale="log")
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.yaxis.set_minor_formatter(NullFormatter())
    figure.legend(lines, names, loc="outside right center")
    return image(figure, "The distribution of scores for each species")


def fitness(best: Floats, mean: Floats) -> Markup:
    figure = Figure(figsize=(8, 2.6))
    axes, generations = figure.add_subplot(), np.arange(1, len(best) + 1)
    axes.plot(generations, best, label="best")
    axes.plot(generations, mean, label="mean", color=MUTED)
    # The first generations are far below the rest, and would flatten it.
    low, high = float(np.quantile(mean, 0.25)), float(best.max())
    margin = 0.05 * (high - low) + 1e-9
    axes.set(xlabel="Generation", ylabel="Fitness", ylim=(low - margin, high + margin))
    figure.legend(loc="outside right center")
    return image(figure, "Best and mean fitness by generation")


def _passing(outcomes: list[Outcome]) -> Floats:
    """The share accepted by a threshold at each bin's lower edge."""
    counts = np.sum([outcome.histogram for outcome in outcomes], axis=0)
    return np.asarray(np.cumsum(counts[::-1])[::-1] / sum(each.count for each in outcomes))


def _coloured(figures: Figures) -> list[tuple[Outcome, str]]:
    """The wanted species, then those that come nearest to them."""
    others = [outcome for outcome in figures.outcomes if outcome.role != "wanted"]
    others.sort(key=lambda each: -np.flatnonzero(np.r_[1, each.histogram])[-1])
    return list(zip((figures.of("wanted") + others)[:_DRAWN], cycle(COLOURS)))


def _name(outcome: Outcome) -> str:
    return printable(outcome.name)[:24]
