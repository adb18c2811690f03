"""A short log from each server. Values are invented; the shapes follow each project's source."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

CAPTURES = Path(__file__).parents[1] / "collector/servers/captures"
MARKER = "ZEBRA7SECRET"
"""Planted wherever a log can carry a prompt or a credential."""
NOON = 1772366400
"""2026-03-01T12:00:00Z"""


@dataclass(frozen=True)
class Sample:
    format: str
    text: str
    outcomes: str


def lines(*rows):
    return "".join((row if isinstance(row, str) else json.dumps(row)) + "\n" for row in rows)


def cri(text, size=16 * 1024, stream="stdout", time="2026-03-01T12:00:09.123456789Z"):
    return b"".join(
        f"{time} {stream} {'F' if ends else 'P'} ".encode() + part + b"\n"
        for row in text.encode().splitlines()
        for part, ends in _parts(row, size)
    )


def docker(text, size=16 * 1024, stream="stdout", time="2026-03-01T12:00:09.123456789Z"):
    parts = (part + "\n" * ends for row in text.splitlines() for part, ends in _parts(row, size))
    return lines(*({"log": part, "stream": stream, "time": time} for part in parts)).encode()


def prefixed(prefix, text):
    return lines(*(prefix + row for row in text.splitlines())).encode()


def _parts(row, size):
    return [(row[start : start + size], start + size >= len(row)) for start in range(0, len(row) or 1, size)]


_ASKED = (
    "parameters=GenerateParameters { best_of: None, temperature: Some(0.7), max_new_tokens: Some(50), "
    f'stop: ["{MARKER} total_time=\\"9s\\"}}: Success"] }}'
)
_TIMINGS = {
    "total_time": "2.0152s",
    "validation_time": "15ms",
    "queue_time": "200µs",
    "inference_time": "2s",
    "time_per_token": "40ms",
    "seed": "None",
}
_TIMED = " ".join(f'{key}="{value}"' for key, value in _TIMINGS.items())
_OOM = "Server error: CUDA out of memory. Tried to allocate 96.00 MiB."
_TGI_EVENTS = [
    ("INFO", [], "text_generation_launcher", f'Args {{ model_id: "m", api_key: Some("{MARKER}") }}'),
    ("INFO", ["compat_generate", "generate"], "text_generation_router::server", "Success"),
    ("INFO", ["chat_completions"], "text_generation_router::server", "Success"),
    ("ERROR", [], "text_generation_launcher", f"Method Prefill encountered an error: {_OOM}"),
    ("ERROR", ["batch", "prefill", "prefill"], "text_generation_client", _OOM),
    (
        "ERROR",
        ["generate", "generate_stream", "infer", "send_error"],
        "text_generation_router_v3::backend",
        f"Request failed during generation: {_OOM}",
    ),
    ("ERROR", ["generate_stream", "async_stream"], "text_generation_router::infer", "no permits available"),
    (
        "ERROR",
        ["generate", "generate_stream"],
        "text_generation_router::infer",
        f"grammar is not valid: {MARKER}",
    ),
    ("ERROR", ["health", "prefill"], "text_generation_client", "Server error: transport error"),
    ("ERROR", ["completions"], "text_generation_router::server", "Failed to send event. Receiver dropped."),
    ("ERROR", ["generate_stream"], "text_generation_router::server", "Incomplete generation"),
]


def _tgi_text(level, spans, target, message):
    fields = {"compat_generate": "{default_return_full_text=true}", "batch": "{batch_size=2}"}
    asked = f"{{{_ASKED} {_TIMED}}}" if message == "Success" else f"{{{_ASKED}}}"
    fields |= dict.fromkeys(("generate", "chat_completions"), asked)
    path = "".join(f"{span}{fields.get(span, '')}:" for span in spans)
    where = f"{path} {target}: router/src/server.rs:301:" if spans else f"{target}:"
    return f"2026-03-01T12:00:02.502169Z {level:>5} {where} {message}"


def _tgi_json(level, names, target, message):
    head = {"timestamp": "2026-03-01T12:00:02.502169Z", "level": level}
    if not names:
        return {**head, "fields": {"message": message}, "target": target}
    spans = [{"name": name} for name in names]
    spans[-1] |= {"parameters": _ASKED, **(_TIMINGS if message == "Success" else {})}
    return {
        **head,
        "message": message,
        "target": target,
        "line_number": 301,
        "span": spans[-1],
        "spans": spans,
    }


def _coloured(text):
    text = re.sub(r"(?m)^(\S+Z) ( INFO|ERROR)", "\x1b[2m\\1\x1b[0m \x1b[32m\\2\x1b[0m", text)
    text = re.sub(r"(?<=[ {])(\w+)=", "\x1b[3m\\1\x1b[0m\x1b[2m=\x1b[0m", text)
    return re.sub(r"(text_generation\S+):", "\x1b[2m\\1\x1b[0m\x1b[2m:\x1b[0m", text)


def _meta(rid, reason=None, **abort):
    return {
        "id": rid,
        "finish_reason": {"type": reason, "length": 50} if reason else {"type": "abort", **abort},
        "prompt_tokens": 120,
        "completion_tokens": 50,
        "cached_tokens": 100,
        "e2e_latency": 2.5,
        "queue_time": 0.25,
        "first_token_latency": 0.5,
        "request_finished_ts": NOON + 2.5,
    }


_METAS = [
    _meta("a1", "length"),
    _meta("HEALTH_CHECK_17", "length"),
    _meta("a2", message="The request queue is full.", status_code=503),
    _meta("a3", message="Request waiting timeout reached.", status_code=503),
    _meta("a4", message="Out of memory even after retracting all other requests", status_code=500),
    _meta("a5", message=f"Input is not valid: {MARKER} timed out", status_code=400),
    _meta("a6", message="Aborted", status_code=None),
]
_AT = "[2026-03-01 12:00:02] "
_GONE = "Request is disconnected from the client side (type 1). Abort request"


def _sglang(finished):
    return lines(
        f"{_AT}server_args=ServerArgs(model_path='m', api_key='{MARKER}', log_requests=True)",
        _AT
        + json.dumps(
            {"event": "request.received", "rid": "a1", "obj": {"text": f"{MARKER} {_GONE} rid='x'"}}
        ),
        "[2026-03-01 12:00:02 TP0] KV cache pool is full. Retract requests. #retracted_reqs: 1",
        f'{_AT}INFO:     127.0.0.1:5 - "POST /generate HTTP/1.1" 200 OK',
        *map(finished, _METAS),
        f"{_AT}Error: {_GONE} obj.rid='a6'",
        f'    raise ValueError(f"{_GONE} {{obj.rid=}}")',
        f"ValueError: {_GONE} obj.rid='a7'",
        f"{_AT}Error: {_GONE} obj.rid='a7'",
    )


def _sglang_json(meta):
    event = {"timestamp": "2026-03-01T12:00:02.5", "event": "request.finished", "rid": meta["id"]}
    asked = {"text": MARKER, "stream": True, "sampling_params": {"temperature": 0.7, "max_new_tokens": 50}}
    return _AT + json.dumps({**event, "obj": asked, "out": {"text": MARKER, "meta_info": meta}})


def _sglang_text(meta):
    out = {"text": f"{MARKER} 'meta_info': {{'e2e_latency': 9}}", "meta_info": meta}
    return f"{_AT}Finish: obj=GenerateReqInput(text='{MARKER}', rid='{meta['id']}'), out={out!r}"


def litellm_payload(code="", kind="", **changes):
    return {
        "id": "chatcmpl-1",
        "trace_id": "t1",
        "call_type": "acompletion",
        "stream": True,
        "status": "failure" if kind else "success",
        "custom_llm_provider": "openai",
        "startTime": NOON + 0.0,
        "endTime": NOON + 2.5,
        "completionStartTime": NOON + (2.5 if kind else 0.5),
        "response_time": 0.5,
        "model": "gpt-4o-mini",
        "model_group": "chat",
        "metadata": {
            "user_api_key_team_alias": "search",
            "requester_metadata": {"headers": {"Authorization": f"Bearer {MARKER}"}},
        },
        "response_cost": 0.002,
        "prompt_tokens": 120,
        "completion_tokens": 50,
        "request_tags": [],
        "messages": [{"role": "user", "content": f"{MARKER} out of memory"}],
        "response": {"choices": [{"message": {"content": MARKER}}]},
        "error_str": MARKER if kind else None,
        "error_information": {"error_code": code, "error_class": kind, "error_message": kind and MARKER},
        **changes,
    }


LITELLM = [
    litellm_payload(),
    litellm_payload(stream=None, response_time=2.5, completionStartTime=NOON + 2.499),
    litellm_payload("499", "ClientDisconnected", status="success"),
    litellm_payload("408", "Timeout"),
    litellm_payload("429", "RateLimitError"),
    litellm_payload("400", "ContextWindowExceededError"),
    litellm_payload("", "KeyError"),
    litellm_payload(request_tags=["litellm-internal-health-check"]),
]

_CHAT = f"/v1/chat/completions?key={MARKER}"
_ENVOY_CALLS = [
    ("POST", _CHAT, 200, "-"),
    ("GET", "/healthz", 503, "UH"),
    ("POST", _CHAT, 504, "-"),
    ("POST", _CHAT, 200, "UT"),
    ("POST", _CHAT, 0, "DC"),
    ("POST", _CHAT, 503, "UO"),
    ("POST", _CHAT, 503, "UF,URX"),
    ("POST", "/v1/threads/1234/runs", 200, "UC"),
    ("GET", "/v1/models", 200, "-"),
]
_ENVOY_OUTCOMES = "ok timeout timeout cancelled overloaded error error"
_USAGE = {
    "gen_ai.request.model": "gpt-4o-mini",
    "gen_ai.provider.name": "default/openai/route/chat/rule/0/ref/0",
    "gen_ai.usage.input_tokens": 120,
    "gen_ai.usage.output_tokens": "50",
    "token_latency_ttft": 500,
}


def _envoy(details=""):
    return lines(
        "[2026-03-01 11:59:00.000][1][info][main] [source/server/server.cc:1] starting main dispatch loop",
        *(
            f'[2026-03-01T12:00:00.000Z] "{method} {path} HTTP/1.1" {code} {flags} {details}154 900 2500 40 '
            f'"10.0.0.1" "OpenAI/Python" "r1" "llm" "10.0.0.2:8000" "Bearer {MARKER}"'
            for method, path, code, flags in _ENVOY_CALLS
        ),
    )


def _envoy_json(spell, **usage):
    keys = ("method", "x-envoy-origin-path", "response_code", "response_flags", "duration")
    rest = {"start_time": "2026-03-01T12:00:00.000Z", "authorization": MARKER, "x-request-id": "r1"}
    return lines(
        *(
            dict(zip(keys, map(spell, (*call, 2500)), strict=True))
            | rest
            | (usage if call[0] == "POST" else {})
            for call in _ENVOY_CALLS
        )
    )


def nginx(after=""):
    calls = [
        (f"POST {_CHAT} HTTP/1.1", 200, "OpenAI/Python"),
        ("GET /health HTTP/1.1", 502, "curl"),
        ("GET /anything HTTP/1.1", 200, "kube-probe/1.34"),
        (r"\x16\x03\x01", 400, "-"),
        (f"GET /{MARKER}.php HTTP/1.1", 404, "scanner 9.999 rt=9.999"),
        *((f"POST {_CHAT} HTTP/2.0", code, "curl") for code in (499, 504, 502)),
    ]
    return lines(
        f'2026/03/01 11:59:00 [error] 7#7: *1 upstream timed out, request: "POST {_CHAT} HTTP/1.1"',
        *(
            f'10.0.0.1 - {MARKER} [01/Mar/2026:13:00:02 +0100] "{call}" {code} 900 "-" "{agent}"{after}'
            for call, code, agent in calls
        ),
    )


def _torchserve(head):
    calls = [("POST", f"/predictions/resnet-18?key={MARKER}", code) for code in (200, 503, 507)]
    calls += [
        ("GET", "/ping", 200),
        ("POST", "/models?url=x.mar", 200),
        ("PUT", f"/predictions/{MARKER}", 404),
    ]
    return lines(
        *(f'{head}- /127.0.0.1:64003 "{verb} {path} HTTP/1.1" {code} 2500' for verb, path, code in calls)
    )


VLLM = lines(
    f"(APIServer pid=1) INFO 03-01 12:00:00 [utils.py:233] non-default args: {{'api_key': ['{MARKER}']}}",
    f"(APIServer pid=1) INFO 03-01 12:00:01 [logger.py:4] Received request: '{MARKER}', status=1 n=1",
    '(APIServer pid=1) INFO:     10.0.0.1:5 - "POST /v1/chat/completions HTTP/1.1" 200 OK',
)
_OLLAMA = lines(
    f'time=2026-03-01T12:00:00Z level=INFO source=routes.go:1 msg="server config" '
    f'env="map[A:{MARKER} OLLAMA_X:]"',
    'time=2026-03-01T12:00:00Z level=INFO source=server.go:9 msg="waiting" status="llm server loading model"',
    *(
        f'[GIN] 2026/03/01 - 12:00:02 | {code} | {took:>13} |       127.0.0.1 | POST     "{_CHAT}"'
        for code, took in ((200, "2.5s"), (503, "37.3µs"), (500, "1m2s"))
    ),
)
_TGI = lines(*(_tgi_text(*event) for event in _TGI_EVENTS))
_TGI_OUTCOMES = "ok ok oom overloaded invalid cancelled error"
_SGLANG_OUTCOMES = "ok overloaded timeout oom invalid cancelled"
_NGINX_OUTCOMES = "ok invalid cancelled timeout error"
_INGRESS = f" 154 2.500 [default-llm-80] [] 10.0.0.2:80, 10.0.0.3:80 0, 900 1.000, 1.500 502, 200 {'ab' * 16}"


def _calls(line, codes=(200, 500, 504, 429)):
    """Return a health check, and a request with each of these statuses."""
    calls = [("GET", "/healthz", 200), *(("POST", _CHAT, code) for code in codes)]
    return lines(*(line.format(method=method, path=path, code=code) for method, path, code in calls))


def _tei(level, spans, message):
    where = "text_embeddings_core::infer: core/src/infer.rs:9"
    return f"2026-03-01T12:00:02.500000Z {level:>5} {spans}: {where}: {message}"


_CALLED = "ok error timeout overloaded"
_EMBEDDED = '{total_time="2.5s" tokenization_time="1.1ms" queue_time="200µs" inference_time="2.4s"}'
_POOLED = "embed:embed_pooled{truncate=false normalize=true}"
_TEI = lines(
    "2026-03-01T12:00:00.000000Z  INFO text_embeddings_router: router/src/main.rs:1: Args { api_key: None }",
    _tei("INFO", f"openai_embed{_EMBEDDED}", "Success"),
    _tei("ERROR", "openai_embed:try_acquire_permit", "no permits available"),
    _tei("ERROR", _POOLED, f"Input validation error: `inputs` must have less than 512 tokens. {MARKER}"),
    _tei("ERROR", _POOLED, 'DriverError(CUDA_ERROR_OUT_OF_MEMORY, "out of memory")'),
    _tei("ERROR", "health:health", "backend is unhealthy"),
)
_BENTOML = (
    "2026-03-01T12:00:02+0000 [INFO] [entry_service:Llm:1] 10.0.0.1:5 "
    "(scheme=http,method={method},path={path},type=application/json,length=9) "
    "(status={code},type=application/json,length=4) 2500.000ms (trace=1,span=2)"
)
_ALB = (
    "h2 2026-03-01T12:00:02.500000Z app/llm/01 10.0.0.1:5 10.0.1.9:8000 0.000 -1 -1 {code} - 34 36 "
    '"{method} https://llm.example.org:443{path} HTTP/2.0" "curl" ECDHE TLSv1.2 arn:aws:x "Root=1-0" '
    '"llm.example.org" "-" 0 2026-03-01T12:00:00.000000Z "forward" "-" "-" "10.0.1.9:8000" "-" "-" "-"'
)
_TRAEFIK = (
    '10.0.0.1 - - [01/Mar/2026:12:00:00 +0000] "{method} {path} HTTP/1.1" {code} 512 "-" "-" 1 "llm@docker" '
    '"http://10.0.0.2:8000" 2500ms'
)
_RAY = "INFO 2026-03-01 12:00:02,500 app_Llm zq81xk0a r1 -- "
_UVICORN = 'INFO:     10.0.0.1:5 - "{method} {path} HTTP/1.1" {code} Reason'
_KSERVE = "2026-03-01 12:00:02.500 uvicorn.access " + _UVICORN.replace(":5 -", ":5 76 -")

SAMPLES = {
    "tei": Sample("tei", _TEI, "ok overloaded invalid oom"),
    "bentoml": Sample(
        "bentoml", _calls(_BENTOML) + _calls(_BENTOML.replace("entry_service", "runner")), _CALLED
    ),
    "alb": Sample("alb", _calls(_ALB, (200, 500, 504, 429, 460)), f"{_CALLED} cancelled"),
    "traefik": Sample("traefik", _calls(_TRAEFIK), _CALLED),
    "ray-serve": Sample(
        "ray-serve",
        _calls(_RAY + "{method} {path} {code} 2500.0ms") + f"{_RAY}CALL encode OK 1.5ms\n",
        _CALLED,
    ),
    "uvicorn": Sample("uvicorn", _calls(_UVICORN), _CALLED),
    "vllm": Sample("vllm", VLLM + _calls(f"(APIServer pid=1) {_UVICORN}"), f"ok {_CALLED}"),
    "kserve": Sample("kserve", _calls(_KSERVE), _CALLED),
    "tgi": Sample("tgi", _TGI, _TGI_OUTCOMES),
    "tgi-colour": Sample("tgi", _coloured(_TGI), _TGI_OUTCOMES),
    "tgi-json": Sample("tgi", lines(*(_tgi_json(*event) for event in _TGI_EVENTS)), _TGI_OUTCOMES),
    "sglang": Sample("sglang", _sglang(_sglang_json), f"{_SGLANG_OUTCOMES} cancelled"),
    "sglang-text": Sample("sglang", _sglang(_sglang_text), f"{_SGLANG_OUTCOMES} cancelled"),
    "sglang-export": Sample(
        "sglang",
        lines(*({"request_parameters": json.dumps({"text": MARKER}), **meta} for meta in _METAS)),
        _SGLANG_OUTCOMES,
    ),
    "ollama": Sample("ollama", _OLLAMA, "ok overloaded error"),
    "llama-server": Sample(
        "llama-server",
        (CAPTURES / "llama-server.log")
        .read_text()
        .replace("unexpected end of input", f"last read: '{MARKER}'"),
        "ok " * 33 + "cancelled ok cancelled invalid invalid error invalid",
    ),
    "litellm": Sample("litellm", lines(*LITELLM), "ok ok cancelled timeout overloaded invalid error"),
    "envoy": Sample("envoy", _envoy(), _ENVOY_OUTCOMES),
    "istio": Sample("envoy", _envoy('via_upstream - "-" '), _ENVOY_OUTCOMES),
    "envoy-json": Sample("envoy", _envoy_json(str), _ENVOY_OUTCOMES),
    "envoy-ai-gateway": Sample(
        "envoy-ai-gateway", _envoy_json(lambda value: value, **_USAGE), _ENVOY_OUTCOMES
    ),
    "nginx": Sample("nginx", nginx(f' "Bearer {MARKER}" 2.500'), _NGINX_OUTCOMES),
    "ingress-nginx": Sample("ingress-nginx", nginx(_INGRESS), _NGINX_OUTCOMES),
    "torchserve": Sample(
        "torchserve",
        lines(f"2026-03-01T12:00:00,000 [INFO ] W-9000-resnet-stdout MODEL_LOG - {MARKER}")
        + _torchserve("2026-03-01T12:00:02,500 [INFO ] W-9000-resnet ACCESS_LOG "),
        "ok error oom invalid",
    ),
    "torchserve-file": Sample("torchserve", _torchserve("2026-03-01 12:00:02,500 "), "ok error oom invalid"),
}
