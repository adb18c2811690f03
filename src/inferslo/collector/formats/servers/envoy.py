"""Envoy's access log: the default line, Istio's longer one, and JSON with the usual keys."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, ClassVar

import msgspec

from inferslo.collector.columns.builder import Builder
from inferslo.collector.contract import Decoded
from inferslo.collector.formats.colour import plain_texts
from inferslo.collector.formats.servers.common import FROM_THE_CLIENT, Row, ServerFormat
from inferslo.collector.formats.servers.housekeeping import is_housekeeping, route_of
from inferslo.collector.formats.servers.objects import Picker
from inferslo.collector.framing.lines import Lines
from inferslo.collector.probes.marks import REQUEST_ID_PREFIX

_START = r'\[(\d{4}-\d\d-\d\dT[\d:.]++Z)\] "'
_ACCESS = re.compile(
    rf'{_START}(\S++) ([^ ?]*+)\S*+ [^"]*+" (\d{{1,3}}) ([A-Za-z,-]++) (?:\S++ \S++ "[^"]*+" )?'
    r'\d++ \d++ (\d++|-) \S++ "[^"]*+"(?: "([^"]*+)" "([^"]*+)")?'
)
_RESEMBLES = re.compile(_START)
_BANNER = re.compile(r"\[\d{4}-\d\d-\d\d [\d:.]++\]\[\d++\]\[\w++\]\[\w++\]|\S++Z\t(?:info|warn)\t")
_ABSENT = (None, "", "-")
_NULL_METHOD = re.compile(r'"method": ?null')
"""How typed JSON shows a TCP connection."""
_NO_PATH = (
    "Envoy's JSON has neither `method` nor `path`, so health checks count as requests; "
    "give them those names in its json_format"
)
_FLAGS = {
    "timeout": {"UT", "SI", "DT", "UMSDR"},
    "overloaded": {"UO", "RL", "OM", "DO"},
    "error": {"UH", "UF", "UC", "UR", "URX", "UPE", "NC", "DF", "LR"},
    "cancelled": {"DC", "DR"},
}
"""The first that a request has decides, whatever its code: a stream that breaks has already sent its 200."""


class Entry(msgspec.Struct, gc=False):
    start_time: Any = None
    method: Any = None
    path: Any = None
    origin_path: Any = msgspec.field(name="x-envoy-origin-path", default=None)
    response_code: Any = None
    response_flags: Any = None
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

    def inference(self) -> Row:
        # A failure has only the model that was asked for, and must count under the same name as a success.
        model = self.served_model if self.asked_model in (None, "-") else self.asked_model
        # The backend is written as namespace/name/route/...
        backend = self.backend.split("/")[:2][-1] if type(self.backend) is str else None
        return (
            model or self.genai_model_name,
            backend,
            self.genai_tokens_input if self.input_tokens is None else self.input_tokens,
            self.genai_tokens_output if self.output_tokens is None else self.output_tokens,
            self.token_latency_ttft,
        )


pick = Picker(Entry).pick


class Envoy(ServerFormat):
    name = "envoy"
    notes: ClassVar[Sequence[str]] = (
        f"Envoy logs no model, tokens, queue wait or TTFT. For those, {FROM_THE_CLIENT}.",
        "An error that the server sends inside a stream, after its 200, shows as 200.",
    )
    columns = (
        *("start_ts", "route", "status", "latency_ms", "request_id"),
        *("model", "provider", "input_tokens", "output_tokens", "ttft_ms"),
    )
    origins = {  # noqa: RUF012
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
    keyed = True

    @classmethod
    def detect(cls, line: str, builder: Builder) -> bool:
        entry = pick(line) if '"response_code"' in line else None
        if entry is None:
            return _ACCESS.match(line) is not None
        return entry.response_code is not None and '"response_flags"' in line

    @classmethod
    def is_banner(cls, line: str) -> bool:
        return _BANNER.match(line) is not None

    def read(self, lines: Lines, out: Decoded) -> None:
        rows: list[Row] = []
        damaged, unnamed = [], 0
        for index, text in enumerate(plain_texts(lines)):
            more: Row = (None,) * 5
            if found := _ACCESS.match(text):
                start, method, path, code, flags, duration, agent, request = found.groups()
            elif '{"' in text and (entry := pick(text)):
                start, method, code, flags = (
                    entry.start_time,
                    entry.method,
                    entry.response_code,
                    entry.response_flags,
                )
                if code is None:
                    continue
                # Envoy writes a dash for a header that is absent.
                asked = entry.path if entry.origin_path in _ABSENT else entry.origin_path
                path = str(asked or "").partition("?")[0]
                if asked is None and method is None:
                    if _NULL_METHOD.search(text):
                        continue
                    unnamed += 1
                duration = entry.duration_ms if entry.duration is None else entry.duration
                agent, request = entry.user_agent or entry.dashed_agent, entry.request_id or entry.dashed_id
                if not agent and str(request).startswith(REQUEST_ID_PREFIX):
                    continue
                more = entry.inference()
            else:
                if text.startswith('{"') or _RESEMBLES.match(text):
                    damaged.append(index)
                continue
            # A TCP connection is logged with no method.
            if method != "-" and not is_housekeeping(method := str(method), path, str(agent)):
                status = _status(str(code), str(flags))
                rows.append((index, start, route_of(method, path, code), status, duration, request, *more))
        self.warn(out, _NO_PATH, unnamed)
        self.deliver(rows, lines, out, damaged)


def _status(code: str, flags: str) -> str:
    return code if flags == "-" and code != "0" else _flagged(code[:20], flags[:100])


@lru_cache(maxsize=256)
def _flagged(code: str, flags: str) -> str:
    raised = set(flags.split(","))
    word = next((word for word, family in _FLAGS.items() if raised & family), None)
    # A client that leaves after a failure does not undo it.
    if word is None or (word == "cancelled" and code.startswith("5")):
        return "error" if code == "0" else code
    return word
