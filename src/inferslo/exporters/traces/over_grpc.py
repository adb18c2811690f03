"""The SDK's OTLP/gRPC exporter, with a stub that shows us its replies."""

from types import SimpleNamespace
from typing import Any

import grpc
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace.export import SpanExporter

from inferslo.exporters.traces.replies import OnReply


def connect(url: str, headers: dict[str, str], on_reply: OnReply) -> SpanExporter:
    def watched(stub: Any) -> Any:
        def export(**arguments: Any) -> None:
            try:
                on_reply(stub.Export(**arguments))
            except grpc.RpcError as error:
                on_reply(f"gRPC {error.code().name}")
                raise

        return SimpleNamespace(Export=export)

    class Exporter(OTLPSpanExporter):
        def __setattr__(self, name: str, value: Any) -> None:
            # The SDK has no hook for replies, and makes a new stub whenever it reconnects.
            super().__setattr__(name, watched(value) if name == "_client" and value else value)

    return Exporter(url, headers=headers)
