"""Completes /openapi.json with what FastAPI cannot see: the routes read their own bodies, behind the gate."""

import re
from collections.abc import Callable, Mapping
from typing import Any, get_args

import msgspec

from inferslo import runbooks
from inferslo.advice.advice import Action
from inferslo.agent.http.access import OPEN_PATHS
from inferslo.agent.http.openapi.shapes import Advised, Alerts, Heard, Problem, Pushed, Status
from inferslo.agent.http.webhook import Notification
from inferslo.records import LABELS
from inferslo.reports.model import Report

Json = dict[str, Any]

_TYPES = (Problem, Pushed, Alerts, Advised, Heard, Status, Report, Notification)
_FOLDER = "#/components/schemas/{name}"
_TEXT, _BINARY = {"type": "string"}, {"type": "string", "format": "binary"}
_REQUEST = {"route": "/chat", "model": "llama-3.1-8b", "latency_ms": 840, "status": "ok"}
_TIMES = {
    "period": ("Such as 2026-11, 2026-Q4, last-month, yesterday or 7d. Not with `from` or `to`.", "7d"),
    "from": ("A time, a day or month, or a duration ago.", "6h"),
    "to": ("Likewise. It needs `from`, and is now by default.", "now"),
    "at": ("An RFC 3339 time to take for now.", "2026-03-01T12:00:00Z"),
}
_GUARDED = {
    401: "The token is missing or wrong.",
    403: "From a web page, by an unknown host name, or a write to an agent that needs a token and has none.",
    503: "The agent cannot do this just now. Try again.",
}
_WITH_BODY = {
    400: "The body cannot be used.",
    408: "The body came too slowly. Send it again.",
    413: "The body is too large once unpacked.",
    415: "The Content-Encoding is not gzip or deflate.",
}


def _json(kind: type) -> Json:
    return {"application/json": {"schema": {"$ref": _FOLDER.format(name=kind.__name__)}}}


def _order(example: Json, *required: str, **more: Json) -> Json:
    actions: list[Action | None] = [*get_args(Action), *([] if "action" in required else [None])]
    properties = {"action": {"enum": actions}, **more}
    schema = {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
    return {"application/json": {"schema": schema, "example": example}}


def _bodies() -> dict[str, Json]:
    duration = {"type": "string", "description": "With its unit, and 7d at most.", "examples": ["30m"]}
    scope = {"type": "object", "properties": dict.fromkeys(LABELS, _TEXT), "additionalProperties": False}
    forced = {"action": "cap_output_tokens", "duration": "30m", "parameters": {"max_output_tokens": 128}}
    line = {"type": "object", "description": "A request line. Any field may be absent."}
    spans = {"type": "object", "properties": {"resourceSpans": {"type": ["array", "null"]}}}
    return {
        "/v1/requests": {
            "application/json": {
                "schema": {"anyOf": [line, {"type": "array", "items": line}]},
                "example": [_REQUEST],
            },
            "application/x-ndjson": {"schema": _TEXT},
            "text/plain": {"schema": _TEXT, "example": "route=/chat latency_ms=840 status=ok"},
        },
        "/v1/traces": {"application/json": {"schema": spans}, "application/x-protobuf": {"schema": _BINARY}},
        "/v1/webhook": _json(Notification),
        "/v1/advice/force": _order(
            forced, "action", "duration", duration=duration, scope=scope, parameters={"type": "object"}
        ),
        "/v1/advice/veto": _order({"duration": "2h"}, "duration", duration=duration),
        "/v1/advice/release": _order({}),
    }


def _replies(path: str) -> dict[int, tuple[str, Json]]:
    html, text = {"text/html": {"schema": _TEXT}}, {"text/plain": {"schema": _TEXT}}
    health = {200: ("Yes.", text), 503: ("No, and why.", _json(Problem))}
    either = {"anyOf": [_json(kind)["application/json"]["schema"] for kind in (Pushed, Problem)]}
    exported = {"application/json": {"schema": {"type": "object"}}, "application/x-protobuf": {}}
    bad_time = "The time asked for cannot be used."
    if path.startswith("/v1/advice"):
        bad_query = {400: ("`lifted` is not true or false.", _json(Problem))} if path == "/v1/advice" else {}
        return {200: ("The advice as it now stands.", _json(Advised)), **bad_query}
    return {
        "/": {200: ("The status page.", html), 400: (f"{bad_time} The page says why.", html)},
        **dict.fromkeys(OPEN_PATHS, health),
        "/metrics": {200: ("The metrics.", {**text, "application/openmetrics-text": {"schema": _TEXT}})},
        "/runbooks/{kind}": {200: ("The runbook.", html), 404: ("There is no such kind.", _json(Problem))},
        "/v1/report": {200: ("The report.", _json(Report)), 400: (bad_time, _json(Problem))},
        "/v1/alerts": {200: ("The alerts.", _json(Alerts))},
        "/v1/requests": {
            200: ("The readable lines are on disk.", _json(Pushed)),
            400: ("Nothing could be read, so nothing was stored.", {"application/json": {"schema": either}}),
        },
        "/v1/traces": {200: ("An ExportTraceServiceResponse. The requests are on disk.", exported)},
        "/v1/webhook": {200: ("How many alerts were about this service.", _json(Heard))},
    }.get(path, {})


def completed(document: Mapping[str, Any], guards_read: Callable[[str], bool], writes_guarded: bool) -> Json:
    """Return the document of this agent: a token is required only where this one requires it."""
    bodies = _bodies()
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            writes = method != "get"
            problems = {} if path in OPEN_PATHS else _GUARDED | (_WITH_BODY if writes else {})
            problem = _json(Problem)
            if path == "/v1/traces":
                problem = {**_json(Status), "application/x-protobuf": {}}
                problems[415] = "The Content-Type is not OTLP's, or the encoding is not gzip or deflate."
            replies = {status: (words, problem) for status, words in problems.items()} | _replies(path)
            operation["responses"] = {"200": operation["responses"]["200"]} | {
                str(status): {"description": words, "content": content}
                for status, (words, content) in sorted(replies.items())
            }
            if path in bodies:
                required = path in ("/v1/advice/force", "/v1/advice/veto", "/v1/webhook")
                operation["requestBody"] = {"required": required, "content": bodies[path]}
            guarded = writes_guarded if writes else guards_read(path)
            schemes = ["token"] if writes else ["token", "password"]
            operation["security"] = [{scheme: []} for scheme in schemes if guarded]
            operation["operationId"] = f"{method}_{'_'.join(re.findall('[a-z]{2,}', path)) or 'page'}"
            _describe(operation.get("parameters", ()))
    components = {
        "schemas": msgspec.json.schema_components(_TYPES, ref_template=_FOLDER)[1],
        "securitySchemes": {
            "token": {
                "type": "http",
                "scheme": "bearer",
                "description": "access.token or access.read_token.",
            },
            "password": {"type": "http", "scheme": "basic", "description": "Any user, and either token."},
        },
    }
    return {**document, "components": components}


def _describe(parameters: list[Json]) -> None:
    for parameter in parameters:
        if parameter["name"] in _TIMES:
            parameter["description"], parameter["example"] = _TIMES[parameter["name"]]
        elif parameter["name"] == "kind":
            parameter["schema"] = {"type": "string", "enum": list(runbooks.kinds())}
        elif parameter["name"] == "idempotency-key":
            parameter["schema"] = _TEXT
            parameter["description"] = "A push whose key was stored in the last 10 minutes counts nothing."
