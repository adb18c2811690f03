"""LiteLLM's standard logging payload, from a file or posted by its `generic_api` callback."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from inferslo.collector.columns.builder import Builder
from inferslo.collector.columns.outcomes import outcome_of_phrase
from inferslo.collector.columns.times import to_instants
from inferslo.collector.contract import Decoded
from inferslo.collector.formats.servers.common import Row, ServerFormat
from inferslo.collector.formats.servers.objects import Picker
from inferslo.collector.framing.lines import Lines
from inferslo.records import Outcome

_HEALTH_CHECK = "litellm-internal-health-check"


class _Error(msgspec.Struct, gc=False):
    error_code: Any = None
    error_class: Any = None
    error_message: Any = None


class _Payload(msgspec.Struct, gc=False):
    id: Any = None
    call_type: Any = None
    model: Any = None
    model_group: Any = None
    custom_llm_provider: Any = None
    stream: Any = None
    status: Any = None
    start: Any = msgspec.field(name="startTime", default=None)
    first: Any = msgspec.field(name="completionStartTime", default=None)
    end: Any = msgspec.field(name="endTime", default=None)
    prompt_tokens: Any = None
    completion_tokens: Any = None
    response_cost: Any = None
    request_tags: Any = None
    error_information: _Error | None = None


_pick = Picker(_Payload).pick


class LiteLlm(ServerFormat):
    name = "litellm"
    notes = (
        "LiteLLM logs no queue wait, and TTFT only for streams.",
        "Each payload is a request, so an attempt that it logs as failed and then retries counts as well.",
        "Payloads hold prompts unless `turn_off_message_logging: true` is set. inferslo discards them.",
    )
    columns = (
        *("status", "request_id", "route", "model", "provider", "stream", "start", "first", "ts"),
        *("input_tokens", "output_tokens", "cost_usd"),
    )
    origins = {  # noqa: RUF012
        "status": "error_information, then status",
        "request_id": "id",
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

    @classmethod
    def detect(cls, line: str, builder: Builder) -> bool:
        payload = _pick(line) if '"startTime"' in line and '"call_type"' in line else None
        return payload is not None and payload.start is not None and payload.end is not None

    def read(self, lines: Lines, out: Decoded) -> None:
        rows: list[Row] = []
        damaged = []
        for index, line in enumerate(lines.rows):
            one = _pick(line)
            if one is None:
                if line.startswith(b'{"') or b'"startTime"' in line:
                    damaged.append(index)
            elif one.start is not None and not _is_health_check(one):
                labels = (one.call_type, one.model or one.model_group, one.custom_llm_provider, one.stream)
                # For a call that does not stream, the first token's time is only the end's.
                times = (one.start, one.first if one.stream is True else None, one.end)
                usage = (one.prompt_tokens, one.completion_tokens, one.response_cost)
                rows.append((index, _status(one), one.id, *labels, *times, *usage))
        self.deliver(rows, lines, out, damaged)

    def refine(self, columns: dict[str, Sequence[Any]]) -> None:
        """`response_time` is of no use: it is TTFT for a stream, and the total otherwise."""
        raw = columns.pop("start"), columns.pop("first"), columns["ts"]
        instants = np.array([to_instants(values, self.builder.reading)[0] for values in raw])
        start, first, end = np.where(instants > 0, instants, np.nan)
        columns["latency_s"] = np.round(end - start, 6).tolist()
        columns["ttft_s"] = np.round(np.where(first < end, first - start, np.nan), 6).tolist()


def _is_health_check(payload: _Payload) -> bool:
    return type(payload.request_tags) is list and _HEALTH_CHECK in payload.request_tags


def _status(payload: _Payload) -> Any:
    error = payload.error_information
    # A client that leaves mid-stream is logged as a success that carries an error.
    if error is None or not (error.error_code or error.error_class):
        return payload.status or "ok"
    code = str(error.error_code)
    if not code.startswith("4") and outcome_of_phrase(str(error.error_message)) is Outcome.OOM:
        return "oom"
    if len(code) == 3 and code.isdigit() and code >= "400":
        return code
    outcome = outcome_of_phrase(str(error.error_class))
    return outcome.word if outcome else "error"
