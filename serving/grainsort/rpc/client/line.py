"""One streaming gRPC call on a socket of its own, driven by the caller's thread.

grpcio passes each message of a stream through three threads, which takes longer than all the work
of the service, and it has no deadline for one message. This speaks the part of HTTP/2 (RFC 9113)
that a client with a single stream needs. Every other call goes through grpcio.
"""

import socket
import struct
import time
from collections import deque
from urllib.parse import unquote

import hpack
from grpc import StatusCode

_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_DATA, _HEADERS, _RESET, _SETTINGS, _PING, _WINDOW_UPDATE, _CONTINUATION = 0, 1, 3, 4, 6, 8, 9
_ACK, _END_HEADERS, _PADDED, _PRIORITY = 0x1, 0x4, 0x8, 0x20
_ENABLE_PUSH, _INITIAL_WINDOW, _MAX_FRAME = 2, 4, 5
_CONNECTION, _STREAM = 0, 1
_DEFAULT_WINDOW, _DEFAULT_MAX_FRAME = 65_535, 16_384
_OUR_WINDOW = 2**24
_WORTH_A_WRITE = 2**16  # Bytes. Fewer are copied to their neighbours, which is quicker.

_FRAME = struct.Struct(">IBI")  # Length and type in one word, flags, stream.
_SETTING = struct.Struct(">HI")
_MESSAGE = struct.Struct(">xI")  # gRPC's prefix: not compressed, and the length.
_CODES = {code.value[0]: code for code in StatusCode}


class CallEnded(Exception):
    """The server has ended the call. The arguments are its status code and message."""


class Line:
    """After any error, it can only be closed."""

    def __init__(self, connected: socket.socket, headers: dict[str, str]) -> None:
        self._socket = connected
        self._unsent: deque[memoryview] = deque()
        self._windows = {_CONNECTION: _DEFAULT_WINDOW, _STREAM: _DEFAULT_WINDOW}
        self._settings = {_INITIAL_WINDOW: _DEFAULT_WINDOW, _MAX_FRAME: _DEFAULT_MAX_FRAME}
        self._outgoing = bytearray(_PREFACE)
        self._incoming, self._messages = bytearray(), bytearray()
        self._header_block, self._decoder = b"", hpack.Decoder()
        self._owed = 0  # Bytes taken from the server's windows, and not yet given back.

        ours = {_ENABLE_PUSH: 0, _INITIAL_WINDOW: _OUR_WINDOW, _MAX_FRAME: 2**20}
        self._queue(_SETTINGS, 0, _CONNECTION, b"".join(map(_SETTING.pack, ours, ours.values())))
        self._queue(_WINDOW_UPDATE, 0, _CONNECTION, _OUR_WINDOW.to_bytes(4))
        fixed = {":method": "POST", "content-type": "application/grpc", "te": "trailers"}
        block = hpack.Encoder().encode([*headers.items(), *fixed.items()])
        self._queue(_HEADERS, _END_HEADERS, _STREAM, block)

    def send(self, head: bytes, rest: memoryview) -> None:
        """Queue the message that these make up. It leaves during `receive`."""
        head = _MESSAGE.pack(len(head) + rest.nbytes) + head
        if rest.nbytes < _WORTH_A_WRITE:
            self._unsent.append(memoryview(head + rest))
        else:
            self._unsent += memoryview(head), rest.cast("B")

    def receive(self, deadline: float) -> bytes:
        """The next message, or OSError by `deadline` on the monotonic clock, or `CallEnded`."""
        while True:
            self._flush(deadline)
            if len(self._messages) >= _MESSAGE.size:
                end = _MESSAGE.size + _MESSAGE.unpack_from(self._messages)[0]
                if len(self._messages) >= end:
                    return _take(self._messages, end, _MESSAGE.size)
            word, flags, stream = _FRAME.unpack(self._read(_FRAME.size, deadline))
            try:
                self._handle(word & 0xFF, flags, stream, self._read(word >> 8, deadline))
            except (struct.error, LookupError, ValueError, hpack.HPACKError):
                raise ConnectionError("the other side does not speak gRPC") from None

    def close(self) -> None:
        self._socket.close()

    def _handle(self, kind: int, flags: int, stream: int, body: bytes) -> None:
        if kind == _DATA:
            self._messages += _unpadded(body, flags)
            self._owed += len(body)
            if self._owed > _OUR_WINDOW // 2:
                for window in _CONNECTION, _STREAM:
                    self._queue(_WINDOW_UPDATE, 0, window, self._owed.to_bytes(4))
                self._owed = 0
        elif kind == _WINDOW_UPDATE:
            self._windows[stream] += int.from_bytes(body) % 2**31
        elif kind == _PING and not flags & _ACK:
            self._queue(_PING, _ACK, _CONNECTION, body)
        elif kind == _SETTINGS and not flags & _ACK:
            before = self._settings[_INITIAL_WINDOW]
            self._settings.update(_SETTING.iter_unpack(body))
            self._windows[_STREAM] += self._settings[_INITIAL_WINDOW] - before
            self._queue(_SETTINGS, _ACK, _CONNECTION, b"")
        elif kind in (_HEADERS, _CONTINUATION):
            self._header_block += _unpadded(body, flags)[5 if flags & _PRIORITY else 0 :]
            if flags & _END_HEADERS:
                headers = dict(self._decoder.decode(self._header_block, raw=True))
                self._header_block = b""
                if status := headers.get(b"grpc-status"):
                    raise CallEnded(_CODES[int(status)], unquote(headers.get(b"grpc-message", "")))
        elif kind == _RESET:
            raise ConnectionError("the stream was reset")
        # GOAWAY needs no more than the status or the closed connection that follows it.

    def _queue(self, kind: int, flags: int, stream: int, body: bytes) -> None:
        self._outgoing += _FRAME.pack(len(body) << 8 | kind, flags, stream) + body

    def _flush(self, deadline: float) -> None:
        """Write all that the server has room for."""
        unsent, windows = self._unsent, self._windows
        while unsent and (room := min(*windows.values(), self._settings[_MAX_FRAME])) > 0:
            part = unsent.popleft()
            if len(part) > room:
                unsent.appendleft(part[room:])
                part = part[:room]
            windows[_CONNECTION] -= len(part)
            windows[_STREAM] -= len(part)
            self._outgoing += _FRAME.pack(len(part) << 8 | _DATA, 0, _STREAM)
            if len(part) < _WORTH_A_WRITE:
                self._outgoing += part
            else:
                self._write(deadline)
                self._wait_until(deadline).sendall(part)
        if self._outgoing:
            self._write(deadline)

    def _write(self, deadline: float) -> None:
        self._wait_until(deadline).sendall(self._outgoing)
        self._outgoing.clear()

    def _read(self, size: int, deadline: float) -> bytes:
        while len(self._incoming) < size:
            if not (content := self._wait_until(deadline).recv(2**16)):
                raise ConnectionError("the connection was closed")
            self._incoming += content
        return _take(self._incoming, size)

    def _wait_until(self, deadline: float) -> socket.socket:
        if (left := deadline - time.monotonic()) <= 0:
            raise TimeoutError("timed out")
        self._socket.settimeout(left)
        return self._socket


def _take(buffer: bytearray, end: int, start: int = 0) -> bytes:
    taken = bytes(memoryview(buffer)[start:end])
    del buffer[:end]
    return taken


def _unpadded(body: bytes, flags: int) -> bytes:
    return body[1 : len(body) - body[0]] if flags & _PADDED else body
