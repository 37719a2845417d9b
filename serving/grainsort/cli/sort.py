"""`grainsort sort`."""

import json
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from grainsort.cli.options import connection
from grainsort.files import check_output

if TYPE_CHECKING:
    from grainsort.rpc.client import Client

_EXISTING = click.Path(exists=True, dir_okay=False, path_type=Path)
_PATIENCE = 30.0  # Seconds: no ejector waits for these verdicts.


@click.command()
@click.argument("table", type=_EXISTING)
@click.option("--model", metavar="MODEL", type=_EXISTING, help="Sort here, with this ONNX file.")
@click.option("--lot", metavar="ID", help="Sort through the service, and count into this lot.")
@connection
@click.option(
    "--out",
    metavar="TABLE",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the rows with their verdicts: .csv, .tsv, .csv.gz, .xlsx or .parquet.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def sort(
    table: Path,
    model: Path | None,
    lot: str | None,
    connect: Callable[..., "Client"],
    out: Path | None,
    as_json: bool,
) -> None:
    """Sort a table's grains, with a model file or the service."""
    server = click.get_current_context().get_parameter_source("server")
    if bool(model) == bool(lot) or (model and server == ParameterSource.COMMANDLINE):
        raise click.UsageError("give either --model MODEL, or --server ADDRESS and --lot ID")

    from grainsort.tables.replay import replay
    from grainsort.tables.writing import check_format

    if out:
        check_output(out, filter(None, [table, model]))
        check_format(out)
    if model:
        from grainsort.model.sorter import Sorter

        sorter = Sorter.load(model)
        counts = replay(table, sorter.feature_names, partial(map, sorter.classify), out)
    else:
        with connect(timeout=_PATIENCE) as client:
            classify = partial(client.classify_batches, lot=lot)
            counts = replay(table, client.model().feature_names, classify, out, into_lot=True)

    if as_json:
        click.echo(json.dumps(asdict(counts)))
        return
    click.echo(
        f"Sorted {counts.grain_count:,} grains: {counts.accepted_count:,} accepted "
        f"({counts.accepted_count / counts.grain_count:.1%}), {counts.rejected_count:,} rejected, "
        f"{counts.invalid_count:,} invalid."
    )
    if lot:
        click.echo(f"They are counted in lot {lot}; `grainsort lot show` gives its purity.")
    if out:
        click.echo(f"Wrote the verdicts to {out}.")
