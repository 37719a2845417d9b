"""A lot as one printable page."""

from pathlib import Path

from grainsort.lots.lot import Lot
from grainsort.reports import history, page, wording


def write_report(path: Path, lot: Lot) -> None:
    plot = history.plot(lot, (8.5, 2.8)) if lot.history else None
    page.write(path, page.render(__package__, "lot.html", lot=lot, wording=wording, plot=plot))
