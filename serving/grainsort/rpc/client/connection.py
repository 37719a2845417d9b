"""The way to a server: grpcio's channel for single calls, and a `Line` for each stream."""

import math
import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any, TypeVar

import grpc

from grainsort.errors import InputError
from grainsort.rpc.client.line import Line
from grainsort.rpc.status import TRANSIENT, error_of
from grainsort.rpc.tls import Tls
from grainsort.rpc.transport import CLIENT_OPTIONS, connect_unix, locate
from grainsort.v1.sorter_pb2_grpc import SorterServiceStub

_SERVICE = "/grainsort.v1.SorterService"
_PAUSE_SECONDS = 0.02

T = TypeVar("T")


class Connection:
    def __init__(self, address: str, timeout: float, tls: Tls | None) -> None:
        if not 0 < timeout < math.inf:
            raise InputError(f"the timeout must be a number of seconds above 0, not {timeout}")
        self.address, self.timeout, self._place = address, timeout, locate(address)
        self._tls = tls.for_socket() if tls else None
        if tls:
            self.channel = grpc.secure_channel(address, tls.for_client(), CLIENT_OPTIONS)
        else:
            self.channel = grpc.insecure_channel(address, CLIENT_OPTIONS)
        self.stub = SorterServiceStub(self.channel)
        self.classify: Callable[..., bytes] = self.channel.unary_unary(f"{_SERVICE}/Classify")

    def call(self, method: Callable[..., T], request: Any, timeout: float, patience: float) -> T:
        """Call within `timeout` seconds, trying for `patience` seconds to reach a server."""
        start = time.monotonic()
        while True:
            try:
                return method(request, timeout=start + timeout - time.monotonic())
            except grpc.RpcError as failure:
                self.retry_or_raise(failure.code(), failure.details(), start + patience)

    def retry_or_raise(
        self, code: grpc.StatusCode, detail: str | None, deadline: float, *, pause: bool = True
    ) -> None:
        """Return when it is time to try again, if that may help."""
        seconds = _PAUSE_SECONDS if pause else 0
        if code not in TRANSIENT or time.monotonic() + seconds >= deadline:
            raise error_of(code, detail, self.address) from None
        time.sleep(seconds)

    def dial(self, deadline: float) -> Line:
        """Start a ClassifyStream call."""
        connected: Future[socket.socket] = Future()

        def connect() -> None:
            try:
                connected.set_result(self._connect())
            except (OSError, ValueError) as error:
                connected.set_exception(ConnectionError(error))

        # Looking up a host's name takes no timeout, so only a thread can be left waiting for it.
        threading.Thread(target=connect, daemon=True).start()
        authority = "localhost" if isinstance(self._place, Path) else self.address
        headers = {":scheme": "https" if self._tls else "http", ":authority": authority}
        headers[":path"] = f"{_SERVICE}/ClassifyStream"
        return Line(connected.result(deadline - time.monotonic()), headers)

    def _connect(self) -> socket.socket:
        if isinstance(self._place, Path):
            host, plain = "localhost", connect_unix(self._place, self.timeout)
        else:
            host, plain = self._place[0], socket.create_connection(self._place, self.timeout)
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return self._tls.wrap_socket(plain, server_hostname=host) if self._tls else plain
