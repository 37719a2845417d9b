"""The options that say where the service is, shared by the commands that talk to it."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

if TYPE_CHECKING:
    from grainsort.rpc.client import Client

DEFAULT_ADDRESS = "127.0.0.1:50051"

Command = Callable[..., Any]


def setting(flag: str, **details: Any) -> Callable[[Command], Command]:
    """An option that can also be given as GRAINSORT_FLAG."""
    variable = "GRAINSORT_" + flag.removeprefix("--").replace("-", "_").upper()
    return click.option(flag, envvar=variable, show_envvar=True, **details)


def _default_state() -> Path:
    import platformdirs

    return platformdirs.user_state_path("grainsort", appauthor=False)


state_option = setting(
    "--state",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    default=_default_state,
    show_default="a per-user state folder",
    help="Where lots are kept.",
)


def tls_options(command: Command) -> Command:
    """Gives the command `tls`: a `Tls`, or None."""
    pem = click.Path(dir_okay=False, exists=True)

    @setting("--tls-ca", type=pem, help="For mutual TLS: the authority that signs the other side.")
    @setting("--tls-cert", type=pem, help="This side's certificate.")
    @setting("--tls-key", type=pem, help="This side's private key.")
    @wraps(command)
    def run(tls_ca: str | None, tls_cert: str | None, tls_key: str | None, **options: Any) -> Any:
        if not (tls_ca or tls_cert or tls_key):
            return command(tls=None, **options)
        if not (tls_ca and tls_cert and tls_key):
            raise click.UsageError("mutual TLS needs all of --tls-ca, --tls-cert and --tls-key")
        from grainsort.rpc.tls import Tls

        return command(tls=Tls(tls_ca, tls_cert, tls_key), **options)

    return run


def connection(command: Command) -> Command:
    """Gives the command `connect`, which makes a `Client` from its other arguments."""

    @setting("--server", metavar="ADDRESS", default=DEFAULT_ADDRESS, help="HOST:PORT or unix:PATH.")
    @tls_options
    @wraps(command)
    def run(server: str, tls: Any, **options: Any) -> Any:
        def connect(**arguments: Any) -> "Client":
            from grainsort.rpc.client import Client

            return Client(server, tls=tls, **arguments)

        return command(connect=connect, **options)

    return run


def lot_source(command: Command) -> Command:
    """Gives the command `source`: a `Client` or an `Archive`. Both have `.lot` and `.lots`."""

    @connection
    @state_option
    @wraps(command)
    def run(connect: Callable[[], "Client"], state: Path, **options: Any) -> Any:
        from grainsort.lots.archive import Archive

        given = click.get_current_context().get_parameter_source
        server, folder = given("server"), given("state")
        if folder == ParameterSource.COMMANDLINE != server:
            return command(source=Archive(state), **options)
        from grainsort.rpc.status import NoAnswer

        with connect() as client:
            # A server that was named may be another machine, whose lots are not in our folder.
            if server == ParameterSource.DEFAULT or folder != ParameterSource.DEFAULT:
                try:
                    client.model()
                except NoAnswer:
                    click.echo(f"No server answers, so reading the lots in {state}.", err=True)
                    return command(source=Archive(state), **options)
            return command(source=client, **options)

    return run
