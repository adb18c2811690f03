"""Connections that stall, on real sockets and an event loop whose time is stepped."""

import asyncio
import socket
import time
from contextlib import ExitStack, suppress

import pytest

from inferslo.agent.main import opened
from inferslo.config.load import load, with_flags
from tests.support.traffic import line

GET = b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n"


def post(path, size):
    return b"POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % (path, size)


class Served:
    def __init__(self, server, loop, stack):
        self._server, self._loop, self._stack, self._skipped = server, loop, stack, 0
        loop.time = lambda: time.monotonic() + self._skipped
        self.task = loop.create_task(server._uvicorn.serve([server._listener]))
        while not server._uvicorn.started:
            self.wait()

    @property
    def connections(self):
        return len(self._server._uvicorn.server_state.connections)

    def wait(self, seconds=0):
        for skipped in (0, seconds):
            self._skipped += skipped
            self._loop.run_until_complete(asyncio.sleep(0.005))

    def connect(self):
        client = self._stack.enter_context(socket.socket())
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        client.connect(self._server._listener.getsockname())
        client.setblocking(False)
        while not self.connections:
            self.wait()
        return client

    def send(self, client, data):
        while data:
            with suppress(BlockingIOError):
                data = data[client.send(data) :]
            self.wait()

    def status(self, client):
        """Read a whole reply."""
        reply = b""
        while True:
            self.wait()
            with suppress(BlockingIOError):
                data = client.recv(2**16)
                assert data, "the connection was closed"
                reply += data
            head, found, body = reply.partition(b"\r\n\r\n")
            if found and b"content-length: %d\r\n" % len(body) in head + b"\r\n":
                return int(head.split()[1])


@pytest.fixture
def served(tmp_path):
    (tmp_path / "inferslo.yaml").write_text("listen: 127.0.0.1:0")
    config = with_flags(
        load(tmp_path / "inferslo.yaml"), logs=[str(tmp_path / "a.log")], state=tmp_path / "s"
    )
    with opened(config) as server, asyncio.Runner() as runner:
        # Accepted sockets inherit it, so that a reply of a few pages is too much for the kernel to take.
        server._listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
        with ExitStack() as clients:
            yield (one := Served(server, runner.get_loop(), clients))
        server.stop()
        while not one.task.done():
            one.wait(1)


@pytest.mark.parametrize("sent", [b"", GET[:-4]], ids=["nothing", "half of the headers"])
def test_a_connection_that_brings_no_request_is_closed(served, sent):
    served.send(served.connect(), sent)
    served.wait(25)
    assert served.connections == 1
    served.wait(6)
    assert served.connections == 0


def test_headers_that_trickle_in_buy_no_time(served):
    client = served.connect()
    for byte in GET[:4]:
        served.send(client, bytes([byte]))
        served.wait(8)
    assert served.connections == 0


@pytest.mark.parametrize("first", [GET, post(b"/nowhere", 1), post(b"/nowhere", 1000)])
def test_a_connection_that_stalls_after_a_reply_is_closed(served, first):
    served.send(client := served.connect(), first)
    assert served.status(client) in (200, 404)
    served.send(client, b"G")
    served.wait(31)
    assert served.connections == 0


def test_a_reply_is_sent_for_as_long_as_it_is_read(served):
    served.send(client := served.connect(), GET.replace(b"/metrics", b"/openapi.json") * 100)
    while not served._server._uvicorn.server_state.total_requests:
        served.wait()
    for _ in range(4):
        for _ in range(8):
            with suppress(BlockingIOError):
                client.recv(2**16)
            served.wait()
        served.wait(31)
        assert served.connections == 1
    for _ in range(4):
        served.wait(31)
    assert served.connections == 0


@pytest.mark.parametrize("interval", [3, 5, 30, 90])
def test_a_connection_is_kept_between_pushes_and_closed_once_they_stop(served, interval):
    client = served.connect()
    for _ in range(12):
        served.send(client, post(b"/v1/requests", len(line())) + line().encode())
        assert served.status(client) == 200
        served.wait(interval)
    served.wait(101 - interval)
    assert served.connections == 0


def test_a_slow_but_live_body_is_taken(served):
    part = line(prompt="a" * 900_000).encode()
    served.send(client := served.connect(), post(b"/v1/requests", 10 * len(part)))
    for _ in range(10):
        served.wait(7)
        served.send(client, part)
    assert served.status(client) == 200
