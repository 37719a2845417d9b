"""The assessor's process. It answers on its standard streams, and ends when the server does."""

import os
import pickle
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from grainsort.errors import GrainsortError
from grainsort.lots.archive import Archive
from grainsort.lots.record import Pending
from grainsort.rpc.messages import write_lot
from grainsort.v1.sorter_pb2 import ListLotsResponse


def answer(archive: Archive, job: str, arguments: tuple[Any, ...], pending: Pending) -> bytes:
    if job == "lot":
        return write_lot(archive.lot(arguments[0], pending)).SerializeToString()
    lots, token = archive.page(arguments[0], arguments[1], pending)
    return ListLotsResponse(lots=map(write_lot, lots), next_page_token=token).SerializeToString()


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The terminal's signals are for the server.
    if sys.platform != "win32":
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        os.nice(10)
    archive = Archive(Path(sys.argv[1]))
    with suppress(EOFError, BrokenPipeError), open(1, "wb", closefd=False) as answers:
        while question := pickle.load(sys.stdin.buffer):
            try:
                pickle.dump(answer(archive, *question), answers)
            except GrainsortError as error:
                pickle.dump(error, answers)
            answers.flush()


if __name__ == "__main__":
    main()
