"""Envoy's access log: the default line, Istio's longer one, and JSON with the usual keys."""

import re
from typing import Any

import msgspec
import numpy as np

from inferslo.collector.columns.builder import Builder
from inferslo.collector.contract import Decoded
from inferslo.collector.formats.servers.common import FROM_THE_CLIENT, NO_QUEUE_WAIT, NO_TOKENS, NO_TTFT, Row
from inferslo.collector.formats.servers.objects import Picker
from inferslo.collector.formats.servers.text import REQUEST, TextFormat
from inferslo.collector.framing.lines import Lines
from inferslo.collector.probes.marks import REQUEST_ID_PREFIX
from inferslo.records import BlindSpot

_ABSENT = (None, "", "-")
_NULL_METHOD = re.compile(rb'"method": ?null')
"""How typed JSON shows a TCP connection."""
_NO_PATH = (
    "Envoy's JSON has neither `method` nor `path`, so health checks count as requests; "
    "give them those names in its json_format"
)
_ERRORS_IN_STREAMS = BlindSpot(
    "some_failures", "an error that the server sends inside a stream is logged as 200", FROM_THE_CLIENT
)


class Entry(msgspec.Struct, gc=False):
    start_time: Any = None
    method: Any = None
    path: Any = None
    origin_path: Any = msgspec.field(name="x-envoy-origin-path", default=None)
    response_code: Any = None
    response_flags: Any = None
    grpc_status: Any = None
    bytes_sent: Any = None
    duration: Any = None
    duration_ms: Any = None
    user_agent: Any = None
    dashed_agent: Any = msgspec.field(name="user-agent", default=None)
    request_id: Any = None
    dashed_id: Any = msgspec.field(name="x-request-id", default=None)
    # The AI Gateway's, read for any Envoy since they may be missing from the line that is detected.
    asked_model: Any = msgspec.field(name="gen_ai.request.model", default=None)
    served_model: Any = msgspec.field(name="gen_ai.response.model", default=None)
    backend: Any = msgspec.field(name="gen_ai.provider.name", default=None)
    input_tokens: Any = msgspec.field(name="gen_ai.usage.input_tokens", default=None)
    output_tokens: Any = msgspec.field(name="gen_ai.usage.output_tokens", default=None)
    token_latency_ttft: Any = None
    genai_model_name: Any = None
    genai_tokens_input: Any = None
    genai_tokens_output: Any = None

    def request(self, line: bytes) -> Row:
        """Return the values of `Envoy.columns`, or none for a TCP connection or one of our probes."""
        # Envoy writes a dash for a header that is absent.
        path = self.path if self.origin_path in _ABSENT else self.origin_path
        agent, request = self.user_agent or self.dashed_agent, self.request_id or self.dashed_id
        if self.method == "-" or (self.method is path is None and _NULL_METHOD.search(line)):
            return ()
        if not agent and str(request).startswith(REQUEST_ID_PREFIX):
            return ()
        # A failure has only the model that was asked for, and must count under the same name as a success.
        model = self.served_model if self.asked_model in (None, "-") else self.asked_model
        # The backend is written as namespace/name/route/...
        backend = self.backend.split("/")[:2][-1] if type(self.backend) is str else None
        return (
            *(self.start_time, self.method, path, self.response_code, self.response_flags, self.grpc_status),
            *(self.bytes_sent, self.duration_ms if self.duration is None else self.duration, agent, request),
            model or self.genai_model_name,
            backend,
            self.genai_tokens_input if self.input_tokens is None else self.input_tokens,
            self.genai_tokens_output if self.output_tokens is None else self.output_tokens,
            self.token_latency_ttft,
        )


pick = Picker(Entry).pick


class Envoy(TextFormat):
    name = "envoy"
    markers = (b'Z] "', b'"response_code"')
    keyed = True
    damaged = r'\[(?P<start_ts>\d{4}-\d\d-\d\dT[\d:.]++Z)\] (?=")'
    pattern = (
        rf'{damaged}{REQUEST} (?P<status>\d{{1,3}}) (?P<response_flags>[A-Za-z,-]++) (?:\S++ \S++ "[^"]*+" )?'
        r'\d++ (?P<response_bytes>\d++) (?P<latency_ms>\d++|-) \S++ "[^"]*+"'
        r'(?: "(?P<user_agent>[^"]*+)" "(?P<request_id>[^"]*+)"|)'
    )
    signs = rf'{damaged}"- '  # A TCP connection.
    banner = r"\[\d{4}-\d\d-\d\d [\d:.]++\]\[\d++\]\[\w++\]\[\w++\]|\dZ\t(?:info|warn)\t"
    columns = (
        *("start_ts", "method", "route", "status", "response_flags", "grpc_status", "response_bytes"),
        *("latency_ms", "user_agent", "request_id"),
        *("model", "provider", "input_tokens", "output_tokens", "ttft_ms"),
    )
    origins = {
        "start_ts": "START_TIME",
        "route": "the path",
        "status": "RESPONSE_FLAGS, then RESPONSE_CODE",
        "latency": "DURATION",
        "request_id": "X-REQUEST-ID",
        "model": "gen_ai.request.model",
        "provider": "gen_ai.provider.name",
        "input_tokens": "gen_ai.usage.input_tokens",
        "output_tokens": "gen_ai.usage.output_tokens",
        "ttft": "token_latency_ttft",
    }
    blind_spots = (_ERRORS_IN_STREAMS, NO_TTFT, NO_QUEUE_WAIT, NO_TOKENS)

    @classmethod
    def detect(cls, line: str, builder: Builder) -> bool:
        entry = pick(line) if '"response_flags"' in line else None
        return entry.response_code is not None if entry else super().detect(line, builder)

    def owns(self, line: str) -> bool:
        return '"response_flags"' in line or '"start_time"' in line or super().owns(line)

    def read_others(self, lines: Lines, out: Decoded) -> None:
        objects = lines.holding([b'{"'])
        super().read_others(lines.some(np.flatnonzero(~objects)), out)
        lines = lines.some(np.flatnonzero(objects))
        rows: list[Row] = []
        damaged = []
        for index, line in enumerate(lines.rows):
            if (entry := pick(line)) is None:
                damaged += [index] * line.startswith(b"{")
            elif entry.response_code is not None and (row := entry.request(line)):
                rows.append((index, *row))
        self.warn(out, _NO_PATH, sum(row[2] is row[3] is None for row in rows))
        self.deliver(rows, lines, out, damaged)


class EnvoyAiGateway(Envoy):
    """Envoy's JSON, with the keys that the gateway's documentation suggests."""

    name = "envoy-ai-gateway"
    blind_spots = (
        _ERRORS_IN_STREAMS,
        NO_QUEUE_WAIT,
        BlindSpot("tokens", "the gateway logs tokens only for routes with costs", "set llmRequestCosts"),
        BlindSpot(
            "ttft",
            "the gateway logs TTFT only for finished streams on routes with llmRequestCosts",
            'add token_latency_ttft: "%DYNAMIC_METADATA(io.envoy.ai_gateway:token_latency_ttft)%"',
        ),
    )

    @classmethod
    def detect(cls, line: str, builder: Builder) -> bool:
        entry = pick(line) if '"gen_ai.' in line or '"genai_' in line else None
        return entry is not None and entry.response_code is not None and entry.start_time is not None
