"""A stream of batches into one lot, which outlasts a lost connection."""

import threading
import time
from collections import deque
from collections.abc import Sequence
from typing import Any, Self

import grpc

from grainsort.errors import GrainsortError
from grainsort.model.verdicts import Grains, Verdicts, as_grains
from grainsort.rpc.client.connection import Connection
from grainsort.rpc.client.line import Line
from grainsort.rpc.client.sender import Sender, join, split, verdicts_for
from grainsort.v1.sorter_pb2 import ClassifyRequest

IN_FLIGHT = 4
"""Messages that may be sent ahead of their answers."""


class Stream:
    """Made by `Client.stream`. After any error it starts afresh, and can be used again."""

    def __init__(self, connection: Connection, feature_names: Sequence[str], lot: str) -> None:
        self._connection, self._feature_names, self._lot = connection, feature_names, lot
        self._sender = Sender(feature_names)
        self._line: Line | None = None
        self._unanswered: deque[tuple[ClassifyRequest, int]] = deque()
        self._turn = threading.Lock()

    def __enter__(self) -> Self:
        if not self._line:
            self._dial()  # So that the first batch is no later than the rest.
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __del__(self) -> None:
        self._hang_up()

    def classify(self, grains: Any) -> Verdicts:
        """Sort a batch, as `Client.classify` does but sooner."""
        parts = []
        with self._turn:
            try:
                for part in split(as_grains(grains, self._feature_names)):
                    self.send(part)
                    if len(self._unanswered) == IN_FLIGHT:
                        parts.append(self.receive())
                while self._unanswered:
                    parts.append(self.receive())
            finally:
                if self._unanswered:  # Its answer may yet come, and must not pass for the next.
                    self.close()
        return join(parts)

    def close(self) -> None:
        self._hang_up()
        self._unanswered.clear()

    def send(self, grains: Grains) -> None:
        """Send a batch within the limit, and go on without its answer."""
        request = self._sender.request(grains, self._lot)
        self._unanswered.append((request, len(grains)))
        if self._line:
            self._line.send(request)
        else:
            self._dial()

    def receive(self) -> Verdicts:
        """Wait for the oldest unanswered batch, sending them all again if the connection drops."""
        deadline = time.monotonic() + self._connection.timeout
        while True:
            try:
                response = (self._line or self._dial()).receive(deadline)
                break
            except grpc.RpcError as failure:
                self._hang_up()
                self._connection.pause_or_raise(failure, deadline)
            except StopIteration:
                raise GrainsortError("the service ended the stream with no answer") from None
        request, count = self._unanswered[0]
        verdicts = verdicts_for(request.sequence, count, response)
        self._unanswered.popleft()
        return verdicts

    def _dial(self) -> Line:
        line = self._line = Line(self._connection.stub, self._connection.timeout)
        for request, _ in self._unanswered:
            line.send(request)
        return line

    def _hang_up(self) -> None:
        if line := self._line:
            self._line = None
            line.close()
