"""Helpers with which a route documents itself, and what /openapi.json needs that FastAPI cannot see."""

import re
from collections.abc import Callable
from typing import Any

import msgspec
from fastapi.routing import APIRoute

from inferslo.agent.http.access import OPEN_PATHS
from inferslo.agent.http.models import Problem

Json = dict[str, Any]
Responses = dict[int | str, Json]

TEXT = {"schema": {"type": "string"}}

_REFERENCE = "#/components/schemas/{name}"
_ACCESS_REFUSALS = {
    "401": "The token is missing or wrong.",
    "403": "From a web page, by an unknown host name, or a write to an agent that has no token for it.",
    "503": "The agent cannot do this just now. Try again.",
}
_SCHEMES = {
    "token": {"type": "http", "scheme": "bearer", "description": "access.token or access.read_token."},
    "password": {"type": "http", "scheme": "basic", "description": "Any user, and either token."},
}


def reply(description: str, model: Any) -> Json:
    return {"description": description, "model": model}


def json_of(name: str) -> Json:
    """Refer to a model by name. FastAPI knows no msgspec types, and gives models the route's media type."""
    return {"application/json": {"schema": {"$ref": _REFERENCE.format(name=name)}}}


def problem(description: str) -> Json:
    return {"description": description, "content": json_of(Problem.__name__)}


def request_body(content: Json, *, required: bool = False) -> Json:
    """Return `openapi_extra` for a route that reads its own body, as all do for the sake of its limits."""
    return {"requestBody": {"required": required, "content": content}}


BODY_REFUSALS: Responses = {
    400: reply("The body cannot be used.", Problem),
    408: reply("The body came too slowly. Send it again.", Problem),
    413: reply("The body is too large once unpacked.", Problem),
    415: reply("The Content-Encoding is not gzip or deflate.", Problem),
}


def operation_id(route: APIRoute) -> str:
    """Return a name such as `post_advice_force`, which generated clients use."""
    return "_".join([min(route.methods or ()).lower(), *(re.findall("[a-z]{2,}", route.path) or ["page"])])


def complete(document: Json, guards_read: Callable[[str], bool], writes_guarded: bool) -> Json:
    """Add the tokens that this agent requires, the refusals for want of them, and the msgspec types."""
    from inferslo.agent.http.webhook import Notification
    from inferslo.reports.model import Report

    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            guarded = guards_read(path) if method == "get" else writes_guarded
            schemes = ["token", "password"] if method == "get" else ["token"]
            operation["security"] = [{scheme: []} for scheme in schemes if guarded]
            responses = operation["responses"]
            responses.pop("422", None)  # A bad parameter gets 400.
            for status, description in () if path in OPEN_PATHS else _ACCESS_REFUSALS.items():
                # In the shape of the route's other refusals, which is not the usual one for OTLP.
                responses[status] = responses.get("408", problem("")) | {"description": description}
    found = document["components"]["schemas"].items()
    schemas = {name: schema for name, schema in found if not name.endswith("ValidationError")}
    schemas |= msgspec.json.schema_components((Report, Notification), ref_template=_REFERENCE)[1]
    return document | {"components": {"schemas": schemas, "securitySchemes": _SCHEMES}}
