"""One ClassifyStream call, with a deadline for each answer: gRPC has one only for a whole call."""

import threading
import time
from queue import SimpleQueue

from grainsort.v1.sorter_pb2 import ClassifyRequest, ClassifyResponse
from grainsort.v1.sorter_pb2_grpc import SorterServiceStub


class Line:
    def __init__(self, stub: SorterServiceStub, timeout: float) -> None:
        self._requests: SimpleQueue[ClassifyRequest | None] = SimpleQueue()
        self._call = stub.ClassifyStream(iter(self._requests.get, None))
        self._deadline: float | None = None
        self._closed = threading.Event()
        threading.Thread(target=self._watch, args=[timeout], daemon=True).start()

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

    def _watch(self, timeout: float) -> None:
        # It looks in now and then, since waking it for each batch would slow the round trip.
        pause = 0.01
        while not self._closed.wait(pause):
            deadline = self._deadline
            pause = deadline - time.monotonic() if deadline else timeout
            if pause <= 0:
                self.close()
