"""The client's own HTTP/2, against h2: a strict implementation that is not grpcio's."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import h2.config
import h2.connection
import h2.events
import numpy as np
import pytest
from grpc import StatusCode
from h2.settings import SettingCodes

from grainsort.rpc.batches import MAX_GRAINS
from grainsort.rpc.client.line import CallEnded, Line

HEADERS = {":scheme": "http", ":authority": "localhost", ":path": "/Echo/Stream"}


def soon(seconds=10):
    return time.monotonic() + seconds


@pytest.fixture
def ends():
    near, far = socket.socketpair()
    with closing(Line(near, HEADERS)) as line, far:
        yield line, far


def awkward_echo(far, window, total, reason):
    """Echo `total` bytes in padded scraps, pinging, then refuse. Gives the pings answered."""
    peer = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False))
    peer.initiate_connection()
    echoed = pongs = 0
    while content := far.recv(2**16):
        for event in peer.receive_data(content):  # It raises if a window is overrun.
            if isinstance(event, h2.events.RequestReceived):
                peer.update_settings({SettingCodes.INITIAL_WINDOW_SIZE: window})
                peer.send_headers(1, [(":status", "200")])
                peer.ping(b"12345678")
            elif isinstance(event, h2.events.PingAckReceived):
                pongs += 1
            elif isinstance(event, h2.events.DataReceived):
                peer.acknowledge_received_data(event.flow_controlled_length, 1)
                for start in range(0, len(event.data), 333):
                    peer.send_data(1, event.data[start : start + 333], pad_length=start % 7)
                if (echoed := echoed + len(event.data)) == total:
                    peer.max_outbound_frame_size = 16_384  # So that the trailers take two frames.
                    peer.streams[1].max_outbound_frame_size = 16_384
                    trailers = [("grpc-status", "9"), ("grpc-message", reason)]
                    peer.send_headers(1, trailers, end_stream=True)
        far.sendall(peer.data_to_send())
    return pongs


@pytest.mark.parametrize("window", [1000, 2**20])
def test_messages_survive_any_windows_and_framing(window, ends):
    line, far = ends
    random = np.random.default_rng(window)
    messages = [random.bytes(size) for size in (10, 0, 1, 16_379, 16_380, 70_000, 3)]
    total = sum(5 + len(message) for message in messages)
    with ThreadPoolExecutor(1) as pool, closing(line):
        pongs = pool.submit(awkward_echo, far, window, total, "%C3%86" * 5000)
        for group in messages[:1], messages[1:3], messages[3:]:
            for message in group:
                line.send(message[:2], memoryview(message[2:]))
            assert [line.receive(soon()) for _ in group] == group
        with pytest.raises(CallEnded) as end:
            line.receive(soon())
    assert end.value.args == (StatusCode.FAILED_PRECONDITION, "Æ" * 5000)
    assert pongs.result() == 1


def test_a_silent_peer_costs_only_the_deadline(ends):
    line, _ = ends
    line.send(b"", memoryview(bytes(2**20)))
    with pytest.raises(TimeoutError):
        line.receive(soon(0.05))


def test_a_peer_that_is_not_grpc_is_a_connection_error():
    random = np.random.default_rng(0)
    for _ in range(500):
        near, far = socket.socketpair()
        with closing(Line(near, HEADERS)) as line, far:
            for kind in random.integers(1, 11, 4).tolist():
                body = random.bytes(random.integers(13))
                flags, stream = random.integers([256, 3]).tolist()
                far.sendall(len(body).to_bytes(3) + bytes([kind, flags, 0, 0, 0, stream]) + body)
            far.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")
            far.shutdown(socket.SHUT_WR)
            with pytest.raises(ConnectionError):
                line.receive(soon())


def test_a_stream_outlasts_its_receive_window(client, sorter, grains):
    batch = np.resize(grains, (MAX_GRAINS, 6))
    expected = sorter.classify(batch).accepted
    answers = client.classify_batches([batch] * 60)  # 20 MB come back.
    assert [(verdicts.accepted == expected).all() for verdicts in answers] == [True] * 60
