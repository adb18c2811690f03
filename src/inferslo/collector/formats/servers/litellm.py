"""LiteLLM's standard logging payload, from a file or posted by its `generic_api` callback."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np

from inferslo.collector.columns.builder import Builder
from inferslo.collector.columns.times import to_instants
from inferslo.collector.contract import Decoded
from inferslo.collector.formats.servers.common import Row, ServerFormat
from inferslo.collector.formats.servers.objects import Picker
from inferslo.collector.framing.cells import Scalars
from inferslo.collector.framing.lines import Lines
from inferslo.records import BlindSpot

_HEALTH_CHECK = "litellm-internal-health-check"
_LONG_LINE_BYTES = 2000
_HTTP_ERROR = re.compile(r"[45]\d\d(?=_|$)")
_HOST = re.compile(r"\w+://(?:[^/]*@)?([\w.:\[\]-]+)(?:[/?]|$)")
_GENERATED_ID = re.compile(r"[0-9a-f-]{32,}")
_LOOKUP = re.compile("get_|retrieve|delete|list|cancel|content")
"""Kinds of call that name something stored, so that a 404 is the caller's."""


class _Error(msgspec.Struct, gc=False):
    error_code: Any = None
    error_class: Any = None
    error_message: Any = None
    normalized_error: Any = None
    llm_provider: Any = None


class _Headers(msgspec.Struct, gc=False):
    retries: Any = msgspec.field(name="x-litellm-attempted-retries", default=None)
    fallbacks: Any = msgspec.field(name="x-litellm-attempted-fallbacks", default=None)


class _Details(msgspec.Struct, gc=False):
    """What is read of `metadata`, `model_parameters` and `hidden_params`."""

    usage_object: Any = None
    stream: Any = None
    additional_headers: _Headers | None = None


class _Payload(msgspec.Struct, gc=False):
    id: Any = None
    litellm_call_id: Any = None
    call_type: Any = None
    model: Any = None
    model_group: Any = None
    model_id: Any = None
    api_base: Any = None
    custom_llm_provider: Any = None
    stream: Any = None
    status: Any = None
    start: Any = msgspec.field(name="startTime", default=None)
    first: Any = msgspec.field(name="completionStartTime", default=None)
    end: Any = msgspec.field(name="endTime", default=None)
    prompt_tokens: Any = None
    completion_tokens: Any = None
    response_cost: Any = None
    total_tokens: Any = None
    cache_hit: Any = None
    request_tags: Any = None
    metadata: _Details | str | None = None
    model_parameters: _Details | str | None = None
    hidden_params: _Details | str | None = None
    error_information: _Error | None = None


_pick = Picker(_Payload).pick


class LiteLlm(ServerFormat):
    name = "litellm"
    markers = (b'"startTime"', b'"call_type"')
    blind_spots = (
        BlindSpot(
            "queue_wait",
            "LiteLLM does not see its upstreams' queues",
            "scrape their queue depth under `servers:`",
        ),
    )
    notes = (
        "LiteLLM logs TTFT only for streams.",
        "It logs only the first failure of a call, so a call that fails throughout has that attempt's time.",
        "Payloads hold prompts unless `turn_off_message_logging: true` is set. inferslo discards them.",
    )
    columns = (
        *("status", "error.type", "error.message", "from_upstream"),
        *("request_id", "call_id", "attempts", "will_retry", "deployment"),
        *("route", "model", "provider", "stream", "start", "first", "ts"),
        *(
            "input_tokens",
            "output_tokens",
            "total_tokens",
            "cached_input_tokens",
            "cache_write_tokens",
            "cost_usd",
        ),
    )
    origins = {
        "status": "error_information, then status",
        "request_id": "id",
        "error": "error_information",
        "from_upstream": "error_information.llm_provider",
        "call_id": "litellm_call_id",
        "attempts": "x-litellm-attempted-retries and -fallbacks",
        "will_retry": "status",
        "deployment": "model_id, or model_group and api_base",
        "cached_input_tokens": "metadata.usage_object",
        "cache_write_tokens": "metadata.usage_object",
        "route": "call_type",
        "provider": "custom_llm_provider",
        "ts": "endTime",
        "latency": "endTime − startTime",
        "ttft": "completionStartTime − startTime, for streams",
        "input_tokens": "prompt_tokens",
        "output_tokens": "completion_tokens",
        "cost_usd": "response_cost",
    }
    keyed = True
    _long_lines = False

    @property
    def is_frugal(self) -> bool:
        """Only a few values are built from each payload, unless the source maps keys of its own."""
        return self._long_lines and not self.builder.names.chosen

    @classmethod
    def detect(cls, line: str, builder: Builder) -> bool:
        payload = _pick(line) if '"startTime"' in line and '"call_type"' in line else None
        return payload is not None and payload.start is not None and payload.end is not None

    def read(self, lines: Lines, out: Decoded) -> None:
        rows: list[Row] = []
        damaged = []
        self._long_lines = len(lines.data) > _LONG_LINE_BYTES * len(lines)
        for index, line in enumerate(lines.rows):
            one = _pick(line)
            if one is None:
                if line.startswith(b'{"') or b'"startTime"' in line:
                    damaged.append(index)
            elif one.start is not None and not _is_health_check(one):
                rows.append((index, *_ending(one), *_attempt(one), *_call(one), *_usage(one)))
        self.deliver(rows, lines, out, damaged)

    def refine(self, columns: dict[str, Sequence[Any]]) -> None:
        """`response_time` is of no use: it is TTFT for a stream, and the total otherwise."""
        raw = columns.pop("start"), columns.pop("first"), columns["ts"]
        instants = np.array([to_instants(values, self.builder.reading)[0] for values in raw])
        start, first, end = np.where(instants > 0, instants, np.nan)
        columns["latency_s"] = Scalars(np.round(end - start, 6))
        columns["ttft_s"] = Scalars(np.round(np.where(first < end, first - start, np.nan), 6))


def _is_health_check(payload: _Payload) -> bool:
    return type(payload.request_tags) is list and _HEALTH_CHECK in payload.request_tags


def _ending(payload: _Payload) -> tuple[Any, ...]:
    error = payload.error_information
    # A client that leaves mid-stream is logged as a success that carries an error.
    if error is None or not (error.error_code or error.error_class):
        return payload.status or "ok", None, None, None
    # The code may be the provider's own word, such as `invalid_api_key`.
    code = _HTTP_ERROR.match(str(error.error_code)) or _HTTP_ERROR.match(str(error.normalized_error))
    # The proxy's own refusals, of a wrong key for one, chose no deployment.
    upstream = bool(error.llm_provider and (payload.model_id or payload.api_base))
    upstream &= not _LOOKUP.search(str(payload.call_type).replace("generate_content", ""))
    return code and code[0], error.error_class or "error", error.error_message, upstream


def _attempt(payload: _Payload) -> tuple[Any, ...]:
    if payload.litellm_call_id is None:
        return payload.id, None, None, None, None
    headers = _details(payload.hidden_params).additional_headers or _Headers()
    earlier = sum(count for count in (headers.retries, headers.fallbacks) if type(count) is int)
    # A failure does not say whether the router tries again.
    will_retry = False if payload.status == "success" else None
    names = (payload.model_id, payload.model_group, payload.api_base)
    deployment = _deployment(*(name if type(name) is str else "" for name in names))
    return payload.id, payload.litellm_call_id, 1 + earlier if earlier else None, will_retry, deployment


@lru_cache(maxsize=256)
def _deployment(model_id: str, group: str, api_base: str) -> str:
    """Unless the operator chose an id, it is a hash that means nothing to whoever was paged."""
    if model_id and not _GENERATED_ID.fullmatch(model_id):
        return model_id
    host = _HOST.match(api_base)
    return "@".join(filter(None, (group, host and host[1])))


def _call(payload: _Payload) -> tuple[Any, ...]:
    # `stream` is set only once a stream has begun, so a failure has the flag in its parameters alone.
    stream = _details(payload.model_parameters).stream if payload.stream is None else payload.stream
    stream = False if stream is None and payload.status == "success" else stream
    # For a call that does not stream, the first token's time is only the end's.
    times = (payload.start, payload.first if stream is True else None, payload.end)
    return (
        payload.call_type,
        payload.model or payload.model_group,
        payload.custom_llm_provider,
        stream,
        *times,
    )


def _usage(payload: _Payload) -> tuple[Any, ...]:
    """LiteLLM's prompt tokens include the cache's reads and writes, for every provider."""
    usage = _object(_details(payload.metadata).usage_object)
    prompt = _object(usage.get("prompt_tokens_details"))
    read = prompt.get("cached_tokens") or usage.get("cache_read_input_tokens")
    written = prompt.get("cache_write_tokens") or prompt.get("cache_creation_tokens")
    counts = (payload.prompt_tokens, payload.completion_tokens, payload.total_tokens)
    # It also states 0 for a model that it has no price for.
    free = payload.cache_hit is True or (payload.status == "failure" and not any(counts))
    cost = payload.response_cost if payload.response_cost or free else None
    return *counts, read, written or usage.get("cache_creation_input_tokens"), cost


def _details(value: _Details | str | None) -> _Details:
    return value if isinstance(value, _Details) else _Details()


def _object(value: Any) -> dict[str, Any]:
    return value if type(value) is dict else {}
