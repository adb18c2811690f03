"""The JSON logs of proxies, gateways and hosted APIs."""

from inferslo.collector.formats.declared_json import JsonFormat
from inferslo.collector.formats.json_paths import at, total, when
from inferslo.collector.formats.servers.common import ACCESS_LOG, BROKEN_STREAMS, FROM_THE_CLIENT, NO_TTFT
from inferslo.records import BlindSpot


class TraefikJson(JsonFormat):
    name = "traefik-json"
    keys = ("DownstreamStatus", "Duration")
    fields = {
        "start_ts": "StartUTC | StartLocal",
        "method": "RequestMethod",
        "route": "RequestPath",
        "status": "DownstreamStatus",
        "latency_ns": "Duration",
        "response_bytes": "DownstreamContentSize",
        "user_agent": "request_User-Agent",
        "request_id": "request_X-Request-Id",
    }
    blind_spots = ACCESS_LOG


class Caddy(JsonFormat):
    name = "caddy"
    markers = (b'"http.log.', b'"http.handlers.')
    keys = ("logger", "request", "status", "duration")
    only = {"logger": ["http.log.access*"]}
    fields = {
        "ts": "ts",
        "method": "request.method",
        "route": "request.uri",
        # It logs 0 where the caller left before any reply.
        "status": lambda record: record.get("status") or "cancelled",
        "latency_s": "duration",
        "response_bytes": "size",
        "user_agent": "request.headers.User-Agent.*",
    }
    blind_spots = ACCESS_LOG


class Kong(JsonFormat):
    name = "kong"
    keys = ("latencies", "started_at", "request", "response")
    fields = {
        "start_ts": "started_at",
        "method": "request.method",
        "route": "request.uri",
        "status": "response.status",
        "latency_ms": "latencies.request",
        "user_agent": "request.headers.user-agent",
        "request_id": "request.id",
        "model": "ai.*.meta.request_model",
        "provider": "ai.*.meta.provider_name",
        "input_tokens": "ai.*.usage.prompt_tokens | ai.*.usage.prompt_token",
        "output_tokens": "ai.*.usage.completion_tokens | ai.*.usage.completion_token",
        "cost_usd": lambda record: at("ai.*.usage.cost")(record) or None,
    }
    blind_spots = (BROKEN_STREAMS, NO_TTFT)


_BODY = "output.outputBodyJson"
_STREAM_END = f"{_BODY}.*.amazon-bedrock-invocationMetrics"
_CACHE_READS = (
    f"input.cacheReadInputTokenCount | {_BODY}.usage.cacheReadInputTokens"
    f" | {_BODY}.usage.cache_read_input_tokens | {_STREAM_END}.cacheReadInputTokenCount"
)
_CACHE_WRITES = (
    f"input.cacheWriteInputTokenCount | {_BODY}.usage.cacheWriteInputTokens"
    f" | {_BODY}.usage.cache_creation_input_tokens | {_STREAM_END}.cacheWriteInputTokenCount"
)


class Bedrock(JsonFormat):
    name = "bedrock"
    markers = (b'"ModelInvocationLog"',)
    keys = ("schemaType", "modelId")
    fields = {
        "ts": "timestamp",
        "route": "operation",
        "model": "modelId",
        "provider": lambda _: "aws",
        "status": lambda record: "error" if record.get("errorCode") else "ok",
        "error": "errorCode",
        "code": when("errorCode", {"ValidationException": 400, "AccessDeniedException": 403}),
        "latency_ms": f"{_BODY}.metrics.latencyMs | {_STREAM_END}.invocationLatency",
        "ttft_ms": f"{_STREAM_END}.firstByteLatency",
        "stream": lambda record: str(record.get("operation")).endswith("Stream"),
        "input_tokens": total("input.inputTokenCount", _CACHE_READS, _CACHE_WRITES),
        "cached_input_tokens": _CACHE_READS,
        "cache_write_tokens": _CACHE_WRITES,
        "output_tokens": "output.outputTokenCount",
        "request_id": "requestId",
    }
    blind_spots = (
        BlindSpot(
            "latency", "Bedrock logs a latency only in the bodies of Converse and of streams", FROM_THE_CLIENT
        ),
        BlindSpot(
            "ttft", "Bedrock logs a time to first byte only in the bodies of some streams", FROM_THE_CLIENT
        ),
    )


class AzureOpenAi(JsonFormat):
    name = "azure-openai"
    markers = (b'"resourceId"',)
    keys = ("resourceId", "category", "operationName", "properties", "time")
    only = {
        "category": ["RequestResponse"],
        "operationName": ["!Models_*", "!Deployments_*", "!Files_*", "!FineTun*"],
    }
    fields = {
        "ts": "time",
        "route": "operationName",
        "status": "resultSignature",
        "latency_ms": "durationMs",
        "model": "properties.modelName | properties.modelDeploymentName",
        "provider": lambda _: "azure",
        "stream": when("properties.streamType", {"Streaming": True, "Non-Streaming": False}),
        "input_tokens": "properties.promptTokens",
        "output_tokens": "properties.completionTokens",
        "request_id": "correlationId",
    }
    blind_spots = ACCESS_LOG


class OllamaReplies(JsonFormat):
    name = "ollama-replies"
    markers = (b'"done":',)
    keys = ("done", "created_at", "model")
    unless = ("status", "latency_ms", "duration_ms")
    only = {"done": ["true"], "done_reason": ["!load", "!unload"]}
    fields = {
        "ts": "created_at",
        "model": "model",
        "finish_reason": "done_reason",
        "error": "error",
        "latency_ns": "total_duration",
        "input_tokens": "prompt_eval_count",
        "output_tokens": "eval_count",
    }
    blind_spots = (
        BlindSpot(
            "failures", "a call that fails leaves no final reply", f"read Ollama's log, or {FROM_THE_CLIENT}"
        ),
        NO_TTFT,
    )
