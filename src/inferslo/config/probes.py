"""The `probes:` section: requests that the agent sends itself."""

import json
import re
from collections.abc import Sequence
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from inferslo.config.base import FaultInsideError
from inferslo.config.secrets import Secret
from inferslo.config.servers import Addressed, HungAfter, Period, Server, Timeout
from inferslo.units import MINUTE

ProbeKind = Literal["openai", "anthropic", "http"]

_FOR_MODELS = ("prompt", "max_tokens", "daily_token_cap")
_FOR_HTTP = ("method",)
_CREDENTIALS = ("authorization", "proxy-authorization", "x-api-key", "api-key", "x-goog-api-key", "cookie")
_OPENAI_PATH = re.compile(r"|.*/v1|.*/completions")


def _header_name(name: str) -> str:
    if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
        raise ValueError("is not a header's name; use letters, digits and hyphens")
    return name.lower()


def _header_value(value: str) -> str:
    if not (value.isascii() and value.isprintable()):
        raise ValueError("a header holds one line of plain ASCII; remove the rest")
    return value.strip()


HeaderName = Annotated[str, AfterValidator(_header_name)]


class Target(Addressed):
    """An endpoint, how to ask it, and what counts as an answer."""

    declared_kind: ProbeKind | None = Field(default=None, alias="kind")
    """Told from the URL's path and `model` unless given."""
    model: str | None = Field(default=None, min_length=1, max_length=200)
    stream: bool | None = None
    """By default a model's reply is streamed, and a plain one is not."""
    timeout: Timeout = 30
    """For the whole exchange."""
    expect: str | None = Field(default=None, min_length=1)
    """Text that the reply must contain, in any letter case."""
    key: Secret | None = None
    key_header: HeaderName | None = None
    """The header that takes the bare key, where the usual one will not do."""
    headers: dict[HeaderName, Annotated[str, AfterValidator(_header_value)]] = Field(default_factory=dict)
    method: Literal["GET", "HEAD", "POST", "PUT"] | None = None
    """For `http`. By default POST with a body, and GET without."""
    body: str | None = None
    """For `http` the body itself. For a model, a JSON object laid over the request: null removes a key."""

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        for key in _FOR_MODELS if self.kind == "http" else _FOR_HTTP:
            if key in self.model_fields_set:
                raise FaultInsideError(f"an {self.kind} probe has no {key}; remove it, or set `kind`", key)
        if self.kind == "anthropic" and self.model is None:
            raise ValueError("an anthropic probe needs a model; add `model: NAME`")
        if secret := next((name for name in _CREDENTIALS if name in self.headers), None):
            advice = f"secrets stay out of this file; write `key: {{env: NAME}}` and `key_header: {secret}`"
            raise FaultInsideError(advice, "headers")
        address = urlsplit(self.url)
        if self.key is not None and address.username is not None:
            raise FaultInsideError("the user name in the URL would replace the key; keep one of them", "url")
        if self.kind == "openai" and address.path.rstrip("/").endswith(("/embeddings", "/responses")):
            raise FaultInsideError(
                "is not a chat or completions endpoint; set `kind: http` and a `body`", "url"
            )
        if self.kind != "http" and self.body is not None and not _is_object(self.body):
            raise FaultInsideError("""is not a JSON object; write, for example, '{"seed": 1}'""", "body")
        return self

    @property
    def kind(self) -> ProbeKind:
        path = urlsplit(self.url).path.rstrip("/")
        if self.declared_kind:
            return self.declared_kind
        if path.endswith("/messages"):
            return "anthropic"
        return "openai" if self.model or _OPENAI_PATH.fullmatch(path) else "http"

    @property
    def streams(self) -> bool:
        return self.kind != "http" if self.stream is None else self.stream


class Probe(Target):
    prompt: str = Field(default="Say OK.", min_length=1)
    max_tokens: int = Field(default=8, ge=1)
    interval: Period = 30
    daily_token_cap: int = Field(default=250_000, ge=1)
    """Input and output together, from midnight UTC."""
    hung_after: HungAfter = MINUTE
    """How long every probe may fail."""
    restart_time: Period = 5 * MINUTE
    """Takes the place of `hung_after` while connections are refused or the answer is 503."""
    server: str | None = None
    """The entry of `servers:` that answers it. By default the one with the same host and port."""
    in_logs: bool | None = None
    """Whether the sources count its requests as real ones. By default judged from their formats."""

    def answered_by(self, servers: Sequence[Server]) -> Server | None:
        if self.server is not None:
            return next((server for server in servers if server.label == self.server), None)
        return next((server for server in servers if _place(server) == _place(self)), None)


def _place(entry: Addressed) -> str:
    return entry.address.lower().replace("localhost", "127.0.0.1")


def _is_object(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict)
    except (ValueError, RecursionError):
        return False
