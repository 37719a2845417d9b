"""A real server in a process of its own, for the length of a `with` block."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from grainsort.errors import GrainsortError

_STOP_SECONDS = 10


@dataclass(frozen=True)
class RunningServer:
    address: str
    process: subprocess.Popen[str]
    log: Path
    """The file that takes the server's standard error."""


@contextmanager
def running_server(
    model: Path, state: Path, *options: str, listen: str = "127.0.0.1:0"
) -> Iterator[RunningServer]:
    """Run `grainsort serve`, by default on a free port, and yield once it takes calls."""
    command = [sys.executable, "-m", "grainsort", "serve", str(model), "--state", str(state)]
    # Settings meant for the user's own server must not reach this one.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("GRAINSORT_")}
    with (
        TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
        (log := Path(scratch, "log")).open("w") as errors,
        subprocess.Popen(
            [*command, "--listen", listen, *options],
            stdout=subprocess.PIPE,
            stderr=errors,
            env=environment,
            text=True,
        ) as process,
    ):
        try:
            assert process.stdout
            address = process.stdout.readline().strip().removeprefix("listening on ")
            if not address:
                process.wait()
                raise GrainsortError(f"the server did not start: {log.read_text().strip()}")
            yield RunningServer(address, process, log)
        finally:
            process.terminate()
            try:
                process.wait(_STOP_SECONDS)
            finally:
                process.kill()
