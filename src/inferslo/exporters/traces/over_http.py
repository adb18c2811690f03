"""The SDK's OTLP/HTTP exporter, with a session that shows us its replies."""

from typing import Any

import requests
from google.protobuf.message import DecodeError
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.trace.export import SpanExporter

from inferslo.exporters.traces.replies import OnReply


def connect(url: str, headers: dict[str, str], on_reply: OnReply) -> SpanExporter:
    class Session(requests.Session):
        def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
            try:
                response = super().send(request, **options)
            except OSError as error:
                on_reply(type(error).__name__)
                raise
            on_reply(_reply(response))
            return response

    return OTLPSpanExporter(url, headers=headers, session=Session())


def _reply(response: requests.Response) -> ExportTraceServiceResponse | str:
    if not 200 <= response.status_code < 300:
        return f"HTTP {response.status_code}"
    if "html" in response.headers.get("content-type", "") and response.content.lstrip().startswith(b"<"):
        return "it answered with a web page"  # A tracing tool's own pages often answer on every path.
    try:
        return ExportTraceServiceResponse.FromString(response.content)
    except DecodeError:
        return ExportTraceServiceResponse()  # Some backends answer `{}` or `OK`.
