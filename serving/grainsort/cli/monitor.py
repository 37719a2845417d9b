"""`grainsort monitor`."""

import signal
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from grainsort.cli.options import connection

if TYPE_CHECKING:
    from grainsort.rpc.client import Client


@click.command()
@connection
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8051,
    envvar="GRAINSORT_MONITOR_PORT",
    show_envvar=True,
    help="The page's port on 127.0.0.1; 0 takes a free one.",
)
@click.option("--lot", metavar="ID", help="Follow this lot, not the one that is taking grains.")
def monitor(connect: Callable[..., "Client"], port: int, lot: str | None) -> None:
    """Serve a live page for the operator, and /metrics."""
    from grainsort.reports.monitor.poller import Poller
    from grainsort.reports.monitor.web import Web

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt),
        connect(timeout=0.5) as client,
        Web(port, poller := Poller(client, lot)) as web,
        poller.running(),
    ):
        click.echo(f"monitor on http://127.0.0.1:{web.server_port}/")
        web.serve_forever()
