"""The plot of a lot as it ran: other seeds against the limit, and yield."""

from markupsafe import Markup
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from grainsort.lots.lot import Lot
from grainsort.purity.terms import Limit
from grainsort.reports import page

_TIGHT = {"borderpad": 0, "columnspacing": 1, "handlelength": 1.2, "handletextpad": 0.4}


def plot(lot: Lot, size: tuple[float, float], font_size: int = 10) -> Markup:
    """`size` is in inches. A lot whose purity is withheld shows its yield alone."""
    edges = [0, *(stretch.grain_count for stretch in lot.history)]
    with page.plot_style(), rc_context({"font.size": font_size}):
        figure = Figure(figsize=size)
        heights = [2, 1] if lot.seeds_per_500g else [1]
        panels = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)
        top, bottom = panels[0, 0], panels[-1, 0]
        line = {"baseline": None, "linewidth": font_size / 5}
        if whole := lot.seeds_per_500g:
            seeds = [
                float("nan") if stretch.seeds_per_500g is None else stretch.seeds_per_500g
                for stretch in lot.history
            ]
            top.stairs(seeds, edges, label="each stretch", **line)
            top.axhspan(whole.low, whole.high, alpha=0.15, linewidth=0, label="whole lot, 95%")
            if lot.terms.limit:
                limit = Limit.parse(lot.terms.limit).per_500g
                top.axhline(limit, color=page.BAD, linestyle="--", label="limit")
            top.set_ylim(0, top.get_ylim()[1] * 1.1)
            top.set_title("Other seeds per 500 g", loc="left")
            top.legend(loc="lower right", bbox_to_anchor=(1, 0.96), ncols=3, **_TIGHT)
        yields = [stretch.yield_fraction for stretch in lot.history]
        bottom.stairs(yields, edges, color=page.MUTED, **line)
        for index, alarm in enumerate(lot.alarms):
            bottom.axvline(alarm.grain_count, color=page.BAD, label=None if index else "alarm")
        if lot.alarms:
            bottom.legend(loc="lower left")
        bottom.set(xlim=(0, edges[-1] * 1.005), ylim=(-0.02, 1.02), xlabel="Grains sorted")
        bottom.set_title("Yield", loc="left")
        bottom.xaxis.set_major_formatter(EngFormatter())
        bottom.yaxis.set_major_formatter(PercentFormatter(1))
        return page.image(figure, "Other seeds per 500 g and yield, as the lot ran")
