"""The `traces:` section: where spans for requests are sent, and how many."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from inferslo.config.base import HttpUrl, Section
from inferslo.config.secrets import Secret


def _header_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_.-]+", name):
        raise ValueError("is not a header's name; use letters, digits and hyphens, as in Authorization")
    return name.lower()


def _names_a_trace(template: str) -> str:
    if "{trace_id}" not in template:
        raise ValueError("has no {trace_id}; write it as in http://localhost:16686/trace/{trace_id}")
    return template


class Traces(Section):
    endpoint: HttpUrl | None = None
    """Switches traces on, as OTEL_EXPORTER_OTLP_ENDPOINT does. Without a path, HTTP posts to /v1/traces."""
    protocol: Literal["http/protobuf", "grpc"] | None = None
    """By default OTEL_EXPORTER_OTLP_PROTOCOL, or else grpc for port 4317 and http/protobuf for any other."""
    headers: dict[Annotated[str, AfterValidator(_header_name)], Secret] = Field(default_factory=dict)
    """Each value is a secret."""
    max_per_second: float = Field(default=10, gt=0, le=500)
    """The most requests that get a span, on average over a minute."""
    healthy_per_second: float = Field(default=1, ge=0, le=500)
    """How many of those may be requests that neither failed nor missed an objective."""
    url_template: Annotated[HttpUrl, AfterValidator(_names_a_trace)] | None = None
    """A trace's page in the tracing tool, for alerts. `{trace_id}` and `{span_id}` are filled in."""
