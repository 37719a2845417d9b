"""A stream of batches into one lot, which outlasts a lost connection."""

import threading
import time
from collections import deque
from collections.abc import Sequence
from typing import Any, Self

import grpc

from grainsort.model.verdicts import Grains, Verdicts, as_grains
from grainsort.rpc.client.connection import Connection
from grainsort.rpc.client.line import CallEnded, Line
from grainsort.rpc.client.sender import Request, Sender, join, split


class Stream:
    """Made by `Client.stream`. After any error it starts afresh, and can be used again."""

    def __init__(self, connection: Connection, feature_names: Sequence[str], lot: str) -> None:
        self._connection, self._feature_names, self._lot = connection, feature_names, lot
        self._sender = Sender(feature_names)
        self._line: Line | None = None
        self._unanswered: deque[Request] = deque()
        self._turn = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def classify(self, grains: Any) -> Verdicts:
        """Sort a batch, as `Client.classify` does but sooner."""
        parts = []
        with self._turn:
            try:
                for part in split(as_grains(grains, self._feature_names)):
                    self.send(part)
                    parts.append(self.receive())
            finally:
                if self._unanswered:  # Its answer may yet come, and must not pass for the next.
                    self.close()
        return join(parts)

    def close(self) -> None:
        self._hang_up()
        self._unanswered.clear()

    def send(self, grains: Grains) -> None:
        """Queue a batch that is within the limit. It leaves with the next `receive`."""
        request = self._sender.request(grains, self._lot)
        self._unanswered.append(request)
        if self._line:
            self._line.send(request.head, grains.data)

    def receive(self) -> Verdicts:
        """Wait for the oldest unanswered batch, sending them all again if the connection drops."""
        deadline = time.monotonic() + self._connection.timeout
        while True:
            redialled = not self._line
            try:
                answer = (self._line or self._dial(deadline)).receive(deadline)
                break
            except CallEnded as end:
                code, detail = end.args
            except OSError as error:
                code, detail = grpc.StatusCode.UNAVAILABLE, str(error) or "timed out"
            self._hang_up()
            # The server drops a line that lies idle, so the first new try comes at once.
            self._connection.retry_or_raise(code, detail, deadline, pause=redialled)
        verdicts = self._unanswered[0].verdicts(answer)
        self._unanswered.popleft()
        return verdicts

    def _dial(self, deadline: float) -> Line:
        line = self._line = self._connection.dial(deadline)
        for request in self._unanswered:
            line.send(request.head, request.grains.data)
        return line

    def _hang_up(self) -> None:
        if line := self._line:
            self._line = None
            line.close()
