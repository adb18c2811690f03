"""Envoy's access log: the default line, Istio's longer one, and JSON with the usual keys."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from inferslo.collector.columns.builder import Builder
from inferslo.collector.contract import Decoded
from inferslo.collector.findings import notify
from inferslo.collector.formats.declared_json import JsonFormat
from inferslo.collector.formats.json_lines import parse_object
from inferslo.collector.formats.json_paths import Record, at
from inferslo.collector.formats.servers.common import FROM_THE_CLIENT, NO_QUEUE_WAIT, NO_TOKENS, NO_TTFT
from inferslo.collector.formats.servers.text import REQUEST, TextFormat
from inferslo.collector.framing.lines import Lines, Places
from inferslo.records import BlindSpot

_NO_PATH = (
    "Envoy's JSON has neither `method` nor `path`, so health checks count as requests; "
    "give them those names in its json_format"
)
_ERRORS_IN_STREAMS = BlindSpot(
    "some_failures", "an error that the server sends inside a stream is logged as 200", FROM_THE_CLIENT
)
_FROZEN_STREAMS = BlindSpot(
    "some_failures",
    "without bytes_sent, a frozen stream whose caller gave up reads as cancelled",
    'add bytes_sent: "%BYTES_SENT%" to the json_format',
)
_PATH = "x-envoy-origin-path | path"


def _backend(record: Record) -> str | None:
    """The AI Gateway writes it as namespace/name/route/..."""
    backend = record.get("gen_ai.provider.name")
    return backend.split("/")[:2][-1] if type(backend) is str and backend != "-" else None


def _is_backends_answer(record: Record) -> bool | None:
    """The gateway holds the keys and picks the model, so a backend's 401 or 404 is no fault of the caller."""
    return (_backend(record) and record.get("response_code_details") in (None, "via_upstream")) or None


class EnvoyJson(JsonFormat):
    """The AI Gateway's keys are read for any Envoy, since the line that is detected may lack them."""

    name = "envoy"
    keys = ("response_code",)
    fields = {
        "start_ts": "start_time",
        "method": "method",
        "route": _PATH,
        "status": "response_code",
        "response_flags": "response_flags",
        "grpc_status": "grpc_status",
        "from_upstream": _is_backends_answer,
        "response_bytes": "bytes_sent",
        "latency_ms": "duration | duration_ms",
        "user_agent": "user_agent | user-agent",
        "request_id": "request_id | x-request-id",
        # A failure has only the model that was asked for, and must count under the same name as a success.
        "model": "gen_ai.request.model | gen_ai.response.model | genai_model_name",
        "provider": _backend,
        "input_tokens": "gen_ai.usage.input_tokens | genai_tokens_input",
        "output_tokens": "gen_ai.usage.output_tokens | genai_tokens_output",
        "ttft_ms": "token_latency_ttft",
    }

    def is_request(self, record: Record) -> bool:
        """Leave out TCP connections, which have a dash or null for a method."""
        method = record.get("method", "")
        connection = method == "-" or (method is None and not at(_PATH)(record))
        return record.get("response_code") is not None and not connection

    def add(
        self, records: Sequence[Record], places: Places, out: Decoded, blind_spots: Sequence[BlindSpot] = ()
    ) -> None:
        unnamed = (one for one in records if "method" not in one and not at(_PATH)(one))
        notify(out, "limited_log", _NO_PATH, sum(map(self.is_request, unnamed)))
        if any("bytes_sent" not in one for one in records if "response_code" in one):
            blind_spots = (*blind_spots, _FROZEN_STREAMS)
        super().add(records, places, out, blind_spots)


class Envoy(TextFormat):
    name = "envoy"
    markers: ClassVar[Sequence[bytes]] = (b'Z] "', b'"response_flags"')
    keyed = True
    damaged = r'\[(?P<start_ts>\d{4}-\d\d-\d\dT[\d:.]++Z)\] (?=")'
    pattern = (
        rf'{damaged}{REQUEST} (?P<status>\d{{1,3}}) (?P<response_flags>[A-Za-z,-]++) (?:\S++ \S++ "[^"]*+" )?'
        r'\d++ (?P<response_bytes>\d++) (?P<latency_ms>\d++|-) \S++ "[^"]*+"'
        r'(?: "(?P<user_agent>[^"]*+)" "(?P<request_id>[^"]*+)"|)'
    )
    signs = rf'{damaged}"- '  # A TCP connection.
    banner = r"\[\d{4}-\d\d-\d\d [\d:.]++\]\[\d++\]\[\w++\]\[\w++\]|\dZ\t(?:info|warn)\t"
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
        entry = _entry(line) if '"response_flags"' in line else None
        return entry.get("response_code") is not None if entry else super().detect(line, builder)

    def read_others(self, lines: Lines, out: Decoded) -> None:
        objects = lines.holding([b'{"'])
        super().read_others(lines.some(np.flatnonzero(~objects)), out)
        EnvoyJson(self.builder).read(lines.some(np.flatnonzero(objects)), out)


class EnvoyAiGateway(Envoy):
    """Envoy's JSON, with the keys that the gateway's documentation suggests."""

    name = "envoy-ai-gateway"
    markers = (*Envoy.markers, b'"gen_ai.request.model"', b'"gen_ai.usage.', b'"genai_')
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
        entry = _entry(line) if '"gen_ai.' in line or '"genai_' in line else {}
        return entry.get("response_code") is not None and entry.get("start_time") is not None


def _entry(line: str) -> dict[str, Any]:
    return record if isinstance(record := parse_object(line), dict) else {}
