"""`grainsort lot`."""

import sys
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import click

from grainsort.cli.options import Command, connection, lot_source
from grainsort.files import check_output, replacing

if TYPE_CHECKING:
    from grainsort.lots.archive import Archive
    from grainsort.lots.lot import Lot
    from grainsort.rpc.client import Client

_json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")


def _ready_to_report(_: click.Context, __: click.Parameter, path: Path | None) -> Path | None:
    """Refuse before a lot is opened or closed, since neither can be undone."""
    if path:
        check_output(path)
        import grainsort.reports.lot_report  # noqa: F401
    return path


def _output_options(command: Command) -> Command:
    return click.option(
        "--report",
        metavar="HTML",
        type=click.Path(dir_okay=False, path_type=Path),
        callback=_ready_to_report,
        help="Also write a self-contained, printable page.",
    )(_json_option(command))


@click.group()
def lot() -> None:
    """Open, list, show and close lots."""


@lot.command("open")
@click.argument("lot_id", metavar="ID")
@click.option("--note", default="", show_default=False, help="Free text, kept with the lot.")
@click.option(
    "--limit",
    help="Grade against this: basic (1 other seed in 500 g), certified (7), or your own, as 3/kg.",
)
@click.option(
    "--thousand-kernel-weight",
    "weight",
    type=float,
    metavar="GRAMS",
    show_default="40, shown as assumed",
    help="What a thousand kernels of this lot weigh.",
)
@click.option(
    "--expect",
    metavar="SPECIES",
    multiple=True,
    help="A contaminant expected in the lot; may repeat. No grade unless the model covers it.",
)
@connection
@_output_options
def open_(
    lot_id: str,
    note: str,
    limit: str | None,
    weight: float | None,
    expect: tuple[str, ...],
    connect: Callable[[], "Client"],
    report: Path | None,
    as_json: bool,
) -> None:
    """Open a lot, with the limit that it is graded against."""
    from grainsort.purity import Terms

    terms = Terms(limit=limit, thousand_kernel_weight_g=weight, expected_species=list(expect))
    with connect() as client:
        _show(client.open_lot(lot_id, note, terms), report, as_json)


@lot.command()
@click.argument("lot_id", metavar="[ID]", default="")
@lot_source
@_output_options
def show(lot_id: str, source: "Client | Archive", report: Path | None, as_json: bool) -> None:
    """Show a lot's counts, purity, grade and alarms.

    With no ID, show the grains that were sent without a lot.
    """
    _show(source.lot(lot_id), report, as_json)


@lot.command()
@click.argument("lot_id", metavar="ID")
@connection
@_output_options
def close(lot_id: str, connect: Callable[[], "Client"], report: Path | None, as_json: bool) -> None:
    """End a lot, and fix its figures."""
    with connect() as client:
        _show(client.close_lot(lot_id), report, as_json)


@lot.command("list")
@click.option("--last", type=click.IntRange(1, 2**31), metavar="N", help="Only the newest N lots.")
@lot_source
@click.option(
    "--csv",
    "csv_path",
    metavar="[FILE]",
    is_flag=False,
    flag_value="-",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    help="Export as CSV, to FILE or else to standard output.",
)
@_json_option
def list_(
    last: int | None, source: "Client | Archive", csv_path: Path | None, as_json: bool
) -> None:
    """List lots, newest first."""
    from grainsort.reports import listing

    to_stdout = csv_path == Path("-")
    if as_json and to_stdout:
        raise click.UsageError("--json takes standard output, so --csv needs a FILE")
    lots = list(islice(source.lots(), last))
    if to_stdout:
        sys.stdout.buffer.write(listing.as_csv(lots).encode())
    elif csv_path:
        with replacing(csv_path) as draft:
            # Excel reads UTF-8 only after a byte-order mark.
            draft.write_bytes(listing.as_csv(lots).encode("utf-8-sig"))
        click.echo(f"Wrote {len(lots):,} lot{'s' * (len(lots) != 1)} to {csv_path}.", err=True)
    if as_json:
        _print_json({"lots": lots})
    elif not csv_path:
        click.echo(listing.as_text(lots))


def _show(lot: "Lot", report: Path | None, as_json: bool) -> None:
    if as_json:
        _print_json(lot)
    else:
        from rich.console import Console

        from grainsort.reports.summary import print_lot

        print_lot(lot, Console(highlight=False))
    if report:
        from grainsort.reports.lot_report import write_report

        write_report(report, lot)
        click.echo(f"Wrote the report to {report}.", err=True)


def _print_json(value: object) -> None:
    import msgspec

    click.echo(msgspec.json.encode(value))
