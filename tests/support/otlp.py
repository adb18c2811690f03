"""Spans in OTLP's two encodings, and a backend that keeps what it is sent."""

import base64
import gzip
import itertools
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from tests.support.traffic import NOON

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
PARENT = "00f067aa0ba902b7"
INTERNAL, SERVER, CLIENT = 1, 2, 3
PROTOBUF, JSON = "application/x-protobuf", "application/json"

CHAT = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt", "gen_ai.provider.name": "openai"}
VLLM = {
    "gen_ai.latency.time_in_queue": 0.25,
    "gen_ai.latency.time_to_first_token": 0.5,
    "gen_ai.latency.e2e": 1.5,
    "gen_ai.latency.time_in_model_prefill": 0.25,
    "gen_ai.usage.prompt_tokens": 100,
    "gen_ai.usage.completion_tokens": 21,
    "gen_ai.request.max_tokens": 64,
}

_ids = itertools.count(1)


def span(attributes, *, under=None, kind=CLIENT, name="a span", seconds=2, end=NOON, **fields):
    """Return a span as OTLP's JSON has it."""
    return {
        "traceId": TRACE,
        "spanId": f"{next(_ids):016x}",
        "parentSpanId": under["spanId"] if under else "",
        "name": name,
        "kind": kind,
        "startTimeUnixNano": str(int(end * 1e6 - seconds * 1e6) * 1000),
        "endTimeUnixNano": str(int(end * 1e6) * 1000),
        "attributes": pairs(attributes),
        **fields,
    }


def vllm_span(attributes=VLLM, request_id=None, **options):
    """Each is a request of its own, unless it is given another's id."""
    attributes = attributes | {"gen_ai.request.id": request_id or f"chatcmpl-{next(_ids)}"}
    return span(attributes, kind=SERVER, name="llm_request", **options)


def pairs(attributes):
    return [{"key": key, "value": _any_value(value)} for key, value in attributes.items()]


def _any_value(value):
    if isinstance(value, dict):
        return value
    if isinstance(value, list):
        return {"arrayValue": {"values": list(map(_any_value, value))}}
    kind = {str: "stringValue", int: "intValue", float: "doubleValue", bool: "boolValue"}[type(value)]
    return {kind: str(value) if kind == "intValue" else value}


def body(spans, content_type=JSON, resource=None, scope=""):
    if content_type == PROTOBUF:
        spans = [
            one
            | {key: base64.b64encode(bytes.fromhex(one[key])).decode() for key in one if key.endswith("Id")}
            for one in spans
        ]
    of_resource = {
        "resource": {"attributes": pairs(resource or {})},
        "scopeSpans": [{"scope": {"name": scope}, "spans": list(spans)}],
    }
    export = {"resourceSpans": [of_resource]}
    if content_type == PROTOBUF:
        return ParseDict(export, ExportTraceServiceRequest()).SerializeToString()
    return json.dumps(export).encode()


def post(agent, content, content_type=JSON, **headers):
    return agent.http.post("/v1/traces", content=content, headers={"Content-Type": content_type, **headers})


def send(agent, *spans, content_type=JSON, resource=None, scope=""):
    return post(agent, body(spans, content_type, resource, scope), content_type).raise_for_status()


def results(agent):
    return {one.labels["result"]: one.value for one in agent.metrics().find("inferslo_spans_received_total")}


def as_dict(attributes):
    def plain(value):
        kind = value.WhichOneof("value")
        return list(map(plain, value.array_value.values)) if kind == "array_value" else getattr(value, kind)

    return {pair.key: plain(pair.value) for pair in attributes}


@dataclass
class Backend:
    url: str = ""
    exports: list = field(default_factory=list)
    headers: list = field(default_factory=list)
    paths: list = field(default_factory=list)
    status: int = 200
    page: bytes = b""
    rejects: int = 0
    answering: threading.Event = field(default_factory=threading.Event)

    @property
    def spans(self):
        scopes = (
            scope for export in self.exports for one in export.resource_spans for scope in one.scope_spans
        )
        return [one for scope in scopes for one in scope.spans]

    @property
    def requests(self):
        return [one for one in self.spans if one.kind == CLIENT]

    def take(self, export, headers):
        self.headers.append({name.lower(): value for name, value in headers})
        self.exports.append(export)
        self.answering.wait(60)
        return ExportTraceServiceResponse(partial_success={"rejected_spans": self.rejects})


@contextmanager
def backend(protocol="http/protobuf"):
    seen = Backend()
    seen.answering.set()
    with (_grpc if protocol == "grpc" else _http)(seen) as port:
        seen.url = f"http://127.0.0.1:{port}"
        try:
            yield seen
        finally:
            seen.answering.set()


@contextmanager
def _http(seen):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            content = self.rfile.read(int(self.headers["Content-Length"]))
            content = gzip.decompress(content) if self.headers["Content-Encoding"] == "gzip" else content
            seen.paths.append(self.path)
            reply = seen.take(ExportTraceServiceRequest.FromString(content), self.headers.items())
            self.send_response(seen.status)
            self.send_header("Content-Type", "text/html" if seen.page else PROTOBUF)
            self.end_headers()
            self.wfile.write(seen.page or reply.SerializeToString())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


@contextmanager
def _grpc(seen):
    class Service(trace_service_pb2_grpc.TraceServiceServicer):
        def Export(self, request, context):  # noqa: N802
            reply = seen.take(request, context.invocation_metadata())
            if seen.status != 200:
                context.abort(grpc.StatusCode.UNAUTHENTICATED, str(context.invocation_metadata()))
            return reply

    with ThreadPoolExecutor(1) as workers:
        server = grpc.server(workers)
        trace_service_pb2_grpc.add_TraceServiceServicer_to_server(Service(), server)
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        try:
            yield port
        finally:
            server.stop(0).wait()


EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"


def export_over_grpc(channel, content, token=None, **options):
    """Return the name of the status code."""
    metadata = [("authorization", f"Bearer {token}")] if token else []
    try:
        channel.unary_unary(EXPORT)(content, metadata=metadata, timeout=30, **options)
    except grpc.RpcError as error:
        return error.code().name
    return "OK"
