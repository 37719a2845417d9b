"""One ClassifyStream call, with a deadline for each answer: gRPC has one only for a whole call."""

import threading
import time
import weakref
from collections.abc import Callable
from queue import SimpleQueue

from grainsort.v1.sorter_pb2 import ClassifyRequest, ClassifyResponse
from grainsort.v1.sorter_pb2_grpc import SorterServiceStub


class Line:
    def __init__(self, stub: SorterServiceStub, timeout: float) -> None:
        self._requests: SimpleQueue[ClassifyRequest | None] = SimpleQueue()
        self._call = stub.ClassifyStream(iter(self._requests.get, None))
        self._deadline: float | None = None
        self._closed = threading.Event()
        # The thread must not own the call: if that is freed only as Python exits, grpcio can hang.
        watch = weakref.WeakMethod(self._seconds_left), self._closed, timeout
        threading.Thread(target=_watch, args=watch, daemon=True).start()

    def send(self, request: ClassifyRequest) -> None:
        self._requests.put(request)

    def receive(self, deadline: float) -> ClassifyResponse:
        """The next answer. Past `deadline`, on the monotonic clock, the call is cancelled."""
        self._deadline = deadline
        try:
            return next(self._call)
        finally:
            self._deadline = None

    def close(self) -> None:
        self._closed.set()
        self._call.cancel()
        self._requests.put(None)

    def _seconds_left(self) -> float | None:
        """For the answer that is awaited, if one is. A late one ends the call."""
        if not (deadline := self._deadline):
            return None
        if (left := deadline - time.monotonic()) <= 0:
            self.close()
        return left


def _watch(
    check: weakref.WeakMethod[Callable[[], float | None]], closed: threading.Event, timeout: float
) -> None:
    # It looks in now and then, since waking it for each batch would slow the round trip.
    pause = min(timeout, 0.01)
    while not closed.wait(pause) and (seconds_left := check()):
        pause = seconds_left() or timeout
        del seconds_left
