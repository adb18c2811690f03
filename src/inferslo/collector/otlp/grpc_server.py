"""OTLP's gRPC service. Importing this loads grpc, so it is imported only when it is switched on."""

import socket
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

import grpc

from inferslo.collector.otlp.spans import BUSY, PATIENCE_SECONDS, WAIT_SECONDS, RefusedError
from inferslo.config.base import split_address
from inferslo.errors import UsageError

_SERVICE = "opentelemetry.proto.collector.trace.v1.TraceService"
_CODES = {code.value[0]: code for code in grpc.StatusCode}
_GRACE_SECONDS = 3
_MAX_WAITING = 16
_MAX_CALLS = 256

KeyPair = Callable[[], tuple[bytes, bytes]]


class Guard(Protocol):
    @property
    def key_pair(self) -> KeyPair | None:
        """With TLS, what returns the current key and certificate."""

    def admit_grpc(self, authorization: str) -> None:
        """Raise RefusedError."""

    def count(self, reason: str) -> None: ...


class GrpcServer:
    def __init__(self, address: str, most_bytes: int, take: Callable[[bytes], bytes], guard: Guard) -> None:
        """Start serving. `take` is given each request's bytes, and returns the reply's."""
        self._take = take
        self._guard = guard
        self._turn = threading.Lock()
        """gRPC holds several copies of a message, and does not tell its size beforehand."""
        self._places = threading.Semaphore(_MAX_WAITING)
        # The threads beyond those that may wait are there to refuse.
        self._workers = ThreadPoolExecutor(_MAX_WAITING + 2, "otlp-grpc")
        # The same on the wire as a unary call, but the message is not read until the handler asks for it.
        export: grpc.RpcMethodHandler[bytes, bytes] = grpc.stream_unary_rpc_method_handler(self._export)
        self._server = grpc.server(
            self._workers,
            [grpc.method_handlers_generic_handler(_SERVICE, {"Export": export})],
            options=[
                # By default gRPC shares a port that is in use, and the other server would get half the spans.
                ("grpc.so_reuseport", 0),
                ("grpc.max_receive_message_length", min(most_bytes, 2**31 - 1)),
                # Probing widens the window, so that each waiting call could send megabytes unasked.
                ("grpc.http2.bdp_probe", 0),
            ],
            maximum_concurrent_rpcs=_MAX_CALLS,
        )
        self.address = self._bind(address)
        self._server.start()

    def stop(self) -> None:
        self._server.stop(_GRACE_SECONDS).wait()
        self._workers.shutdown()

    def _bind(self, address: str) -> str:
        host, port = split_address(address)
        try:
            # gRPC does not say why it cannot bind, and a plain socket does.
            socket.create_server(
                (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
            ).close()
            if key_pair := self._guard.key_pair:
                return _joined(host, self._server.add_secure_port(_joined(host, port), _renewing(key_pair)))
            return _joined(host, self._server.add_insecure_port(_joined(host, port)))
        except (OSError, RuntimeError) as error:
            cause = (getattr(error, "strerror", None) or "gRPC cannot bind it").partition(" (while")[0]
            raise UsageError(
                f"cannot take OTLP over gRPC on {address} ({cause}); choose another otlp.grpc_listen"
            ) from None

    def _export(self, messages: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
        try:
            offered = (value for key, value in context.invocation_metadata() if key == "authorization")
            self._guard.admit_grpc(str(next(offered, "")))
            if not self._wait_for_turn():
                self._guard.count("busy")
                raise RefusedError(BUSY, 503)
            try:
                return self._take(self._receive(messages, context))
            finally:
                self._turn.release()
        except RefusedError as refusal:
            context.set_code(_CODES[refusal.grpc_code])
            context.set_details(str(refusal))
            return b""

    def _wait_for_turn(self) -> bool:
        if not self._places.acquire(blocking=False):
            return False
        try:
            return self._turn.acquire(timeout=WAIT_SECONDS)
        finally:
            self._places.release()

    def _receive(self, messages: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
        def give_up() -> None:
            self._guard.count("too_slow")
            context.cancel()  # OTLP's senders try a cancelled call again.

        timer = threading.Timer(PATIENCE_SECONDS, give_up)
        timer.start()
        try:
            return next(messages)
        except (StopIteration, grpc.RpcError):
            raise RefusedError("the call ended without an export; send it again") from None
        finally:
            timer.cancel()


def _renewing(key_pair: KeyPair) -> grpc.ServerCredentials:
    def current() -> grpc.ServerCertificateConfiguration:
        return grpc.ssl_server_certificate_configuration([key_pair()])

    return grpc.dynamic_ssl_server_credentials(current(), current)


def _joined(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
