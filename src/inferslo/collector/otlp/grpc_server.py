"""OTLP's gRPC service. Importing this loads grpc, so it is imported only when it is switched on."""

import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import grpc

from inferslo.collector.otlp.spans import RefusedError
from inferslo.config.base import split_address
from inferslo.errors import UsageError

_SERVICE = "opentelemetry.proto.collector.trace.v1.TraceService"
_CODES = {code.value[0]: code for code in grpc.StatusCode}
_GRACE_SECONDS = 3


class GrpcServer:
    def __init__(self, address: str, most_bytes: int, take: Callable[[bytes], bytes]) -> None:
        """Start serving. `take` is given each request's bytes, and returns the reply's."""
        self._take = take
        self._workers = ThreadPoolExecutor(2, "otlp-grpc")
        export: grpc.RpcMethodHandler[bytes, bytes] = grpc.unary_unary_rpc_method_handler(self._export)
        self._server = grpc.server(
            self._workers,
            [grpc.method_handlers_generic_handler(_SERVICE, {"Export": export})],
            # By default gRPC shares a port that is in use, and the other server would get half the spans.
            options=[
                ("grpc.so_reuseport", 0),
                ("grpc.max_receive_message_length", min(most_bytes, 2**31 - 1)),
            ],
        )
        host, port = split_address(address)
        try:
            # gRPC does not say why it cannot bind, and a plain socket does.
            socket.create_server(
                (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
            ).close()
            port = self._server.add_insecure_port(_joined(host, port))
        except (OSError, RuntimeError) as error:
            cause = (getattr(error, "strerror", None) or "gRPC cannot bind it").partition(" (while")[0]
            raise UsageError(
                f"cannot take OTLP over gRPC on {address} ({cause}); choose another otlp.grpc_listen"
            ) from None
        self.address = _joined(host, port)
        self._server.start()

    def stop(self) -> None:
        self._server.stop(_GRACE_SECONDS).wait()
        self._workers.shutdown()

    def _export(self, body: bytes, context: grpc.ServicerContext) -> bytes:
        try:
            return self._take(body)
        except RefusedError as refusal:
            context.abort(_CODES[refusal.grpc_code], str(refusal))


def _joined(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
