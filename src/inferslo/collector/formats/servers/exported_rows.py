"""The rows that gateways, tracing tools and load generators export, as JSON or CSV."""

from typing import Any

from inferslo.collector.formats.declared_json import Between, JsonFormat
from inferslo.collector.formats.json_paths import Record, total, when
from inferslo.collector.formats.servers.common import (
    ACCESS_LOG,
    FROM_THE_CLIENT,
)
from inferslo.records import BlindSpot


def _first_token(record: Record) -> Any:
    """For a call that does not stream, it is only the end again."""
    first = record.get("completionStartTime")
    return None if first == record.get("endTime") else first


class LiteLlmSpend(JsonFormat):
    name = "litellm-spend"
    keys = ("spend", "call_type", "startTime", "endTime")
    only = {"api_key": ["!litellm-internal-health-check"]}
    fields = {
        "ts": "endTime",
        "route": "call_type",
        "model": "model | model_group",
        "provider": "custom_llm_provider",
        "status": "status | metadata.status",
        "code": "metadata.error_information.error_code",
        "error": "metadata.error_information.error_class",
        "latency_s": Between("startTime", "endTime"),
        "ttft_s": Between("startTime", _first_token),
        "input_tokens": "prompt_tokens",
        "output_tokens": "completion_tokens",
        "cached_input_tokens": "metadata.usage_object.prompt_tokens_details.cached_tokens",
        "cache_write_tokens": "metadata.usage_object.cache_creation_input_tokens",
        # Nothing spent is true of an answer from its cache, and otherwise means a model with no price.
        "cost_usd": lambda record: None if _is_unpriced(record) else record.get("spend"),
        "request_id": "request_id",
    }
    blind_spots = (BlindSpot("ttft", "LiteLLM logs a time to first token only for streams", FROM_THE_CLIENT),)


def _is_unpriced(record: Record) -> bool:
    return record.get("spend") in (0, "0", "0.0") and str(record.get("cache_hit")).lower() != "true"


class Langfuse(JsonFormat):
    name = "langfuse"
    keys = ("provided_model_name", "type", "start_time")
    only = {"type": ["GENERATION", "EMBEDDING"]}
    fields = {
        "start_ts": "start_time",
        "route": "name",
        "model": "provided_model_name",
        "status": when("level", {"ERROR": "error"}, "ok"),
        "error": lambda record: record.get("status_message") if record.get("level") == "ERROR" else None,
        "latency_s": Between("start_time", "end_time"),
        "ttft_s": Between("start_time", "completion_start_time"),
        "input_tokens": total("usage_details.input", "usage_details.input_cached_tokens"),
        "cached_input_tokens": "usage_details.input_cached_tokens",
        "output_tokens": total("usage_details.output", "usage_details.output_reasoning_tokens"),
        "cost_usd": lambda record: record.get("total_cost") or None,
        "request_id": "id",
    }


class OpenRouter(JsonFormat):
    name = "openrouter"
    keys = ("model_permaslug", "generation_id", "cost_total")
    fields = {
        "start_ts": "created_at",
        "model": "model_permaslug",
        "status": lambda record: "cancelled" if str(record.get("cancelled")).lower() == "true" else "ok",
        "finish_reason": "finish_reason_normalized",
        "stream": "streamed",
        "latency_ms": "generation_time_ms",
        "ttft_ms": "time_to_first_token_ms",
        "input_tokens": "tokens_prompt",
        "cached_input_tokens": "tokens_cached",
        "output_tokens": "tokens_completion",
        "cost_usd": "cost_total",
        "request_id": "generation_id",
    }
    blind_spots = (
        BlindSpot("some_failures", "a call that no provider began is not listed", FROM_THE_CLIENT),
    )


class AiPerf(JsonFormat):
    name = "aiperf"
    markers = (b'"request_start_ns"',)
    keys = ("metadata", "metrics")
    only = {"metadata.benchmark_phase": ["!warmup"]}
    fields = {
        "ts": "metadata.request_end_ns",
        "status": when("metadata.was_cancelled", {"True": "cancelled"}, "ok"),
        "code": "error.code",
        "error": "error.message | error.type",
        "latency_ms": "metrics.request_latency.value",
        "ttft_ms": "metrics.time_to_first_token.value",
        "input_tokens": "metrics.input_sequence_length.value",
        "output_tokens": "metrics.output_sequence_length.value",
        "request_id": "metadata.x_request_id",
    }


class K6(JsonFormat):
    name = "k6"
    keys = ("metric_name", "metric_value", "expected_response")
    only = {"metric_name": ["http_req_duration"]}
    fields = {
        "ts": "timestamp",
        "method": "method",
        "route": "url",
        "status": lambda record: "error" if str(record.get("status")) == "0" else record.get("status"),
        "error": "error",
        "latency_ms": "metric_value",
    }
    blind_spots = ACCESS_LOG


class BurstGpt(JsonFormat):
    name = "burstgpt"
    keys = ("Log Type", "Request tokens", "Response tokens")
    fields = {
        "model": "Model",
        "status": when("Response tokens", {"0": "error"}, "ok"),
        "latency_s": "Elapsed time",
        "input_tokens": "Request tokens",
        "output_tokens": "Response tokens",
    }
    notes = ("Its times are seconds from the start of the trace, so its requests have no date.",)


CSV_FORMATS = (LiteLlmSpend, Langfuse, OpenRouter, K6, BurstGpt)
