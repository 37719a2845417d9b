"""A lot in the terminal. Users' text goes in as `Text`, which Rich does not read as markup."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

from grainsort.lots.lot import Lot
from grainsort.reports import wording
from grainsort.reports.text import printable

_STYLES = {"good": "bold green", "bad": "bold red", "unsure": "bold yellow", "plain": "bold"}


def print_lot(lot: Lot, console: Console) -> None:
    tone, title, lines = wording.headline(lot)
    console.print(Text.assemble((f"Lot {printable(lot.id)}: ", "bold"), (title, _STYLES[tone])))
    for line in lines:
        console.print(Text(printable(line)))
    if not lot.saved:
        console.print(Text(wording.UNSAVED, _STYLES["bad"]))
    rows = [*wording.counts(lot), *wording.estimates(lot), *wording.facts(lot)]
    console.print()
    console.print(_table([*rows, ("Model", lot.model_sha256[:12])]))
    if lot.stricter:
        console.print("\nWith a stricter threshold:", style="bold")
        console.print(_table(wording.stricter(lot), wording.STRICTER_HEADER))
    if lot.contamination and lot.basis:
        console.print()
        console.print(Text(printable(lot.basis), "dim"))


def _table(rows: wording.Rows, header: tuple[str, ...] = ()) -> Table:
    table = Table(box=None, show_header=bool(header), pad_edge=False)
    for title in header or ("", ""):
        table.add_column(title, overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    return table
