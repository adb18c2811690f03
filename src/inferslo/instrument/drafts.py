"""A copy of a request to alter. The caller's own is left as it is, since a retry may use it again."""

import json
import re
import sys
from functools import cached_property
from types import ModuleType
from typing import Any
from urllib.parse import quote

from inferslo.instrument.caps import cap_output
from inferslo.instrument.documents import Document, as_object
from inferslo.instrument.fallbacks import Fallback, headers_for, url_for
from inferslo.instrument.providers import provider_of

_AZURE_DEPLOYMENT = re.compile(r"(?<=/openai/deployments/)[^/]+")
_EMBEDDING = ("/embeddings", "/embedding", "/embed")
_KEPT_BY_PRIMARY = ("previous_response_id", "conversation")


def library_of(request: Any) -> ModuleType:
    """Return httpx or httpx2, whichever made this request."""
    return sys.modules[type(request).__mro__[-2].__module__.partition(".")[0]]


def content_of(request: Any) -> bytes | None:
    """An upload that is still to be read is left alone."""
    return b"".join(request.stream) if type(request.stream).__name__ == "ByteStream" else None


class Draft:
    """Each change returns whether it altered anything."""

    def __init__(self, request: Any) -> None:
        self._request, self._content = request, content_of(request)
        self._changes: Document = {}
        self.url = request.url
        self.fallback: Fallback | None = None

    @cached_property
    def _body(self) -> Document:
        """Empty if it cannot be altered."""
        signed = self._request.headers.get("authorization", "").startswith("AWS4-")
        try:
            return {} if signed else as_object(json.loads(self._content or b""))
        except (ValueError, RecursionError):
            return {}

    @property
    def new_model(self) -> str | None:
        return self._changes.get("model")

    def cap(self, tokens: int) -> bool:
        body, path = self._body | self._changes, self.url.path.rstrip("/")
        changes = cap_output(body, path, provider_of(self.url), tokens) if body else {}
        self._changes |= changes
        return bool(changes)

    def use_model(self, model: str) -> bool:
        if not self._may_change_model() or self._body.get("model") == model:
            return False
        self._changes["model"] = model
        if not self.fallback and _AZURE_DEPLOYMENT.search(path := self.url.path):
            self.url = self.url.copy_with(path=_AZURE_DEPLOYMENT.sub(quote(model, safe=""), path))
        return True

    def send_to(self, fallback: Fallback, model: str | None) -> bool:
        changes_model = model is not None and self._body.get("model") != model
        if self._content is None or any(map(self._body.get, _KEPT_BY_PRIMARY)):
            return False
        if changes_model and not self._may_change_model():
            return False
        self.url, self.fallback = type(self.url)(url_for(fallback, self.url.path)), fallback
        if model:
            self.use_model(model)
        return True

    def finish(self, waits: dict[str, float | None]) -> Any:
        """Return the request to send."""
        request, content = self._request, self._content
        if not (self._changes or self.fallback) and waits == request.extensions.get("timeout", {}):
            return request
        # LiteLLM takes a provider's key in the body.
        withheld = {"api_key"} & self._body.keys() if self.fallback else set()
        if self._changes or withheld:
            body = {
                name: value for name, value in (self._body | self._changes).items() if name not in withheld
            }
            # Half a character, which only a JSON string can hold, goes back to being an escape.
            content = json.dumps(body, ensure_ascii=False).encode(errors="backslashreplace")
        build = library_of(request).Request
        if self.fallback:
            headers = headers_for(self.fallback, request)
            return build(
                request.method, self.url, headers=headers, content=content, extensions={"timeout": waits}
            )
        options = {"headers": request.headers.copy(), "extensions": {**request.extensions, "timeout": waits}}
        if not self._changes:
            return build(request.method, self.url, stream=request.stream, **options)
        options["headers"].pop("content-length", None)
        return build(request.method, self.url, content=content, **options)

    def _may_change_model(self) -> bool:
        # Another model's vectors cannot be compared with those that the application has stored.
        return bool(self._body) and not self.url.path.rstrip("/").endswith(_EMBEDDING)
