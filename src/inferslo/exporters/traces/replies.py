"""How a transport tells the backend what came of each attempt to export."""

from collections.abc import Callable

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

OnReply = Callable[[ExportTraceServiceResponse | str], None]
"""Takes the reply, or why there was none. That text quotes neither the request nor the response."""
