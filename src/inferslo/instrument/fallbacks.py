"""Other endpoints that a request may be sent to, with nothing of the primary's credentials."""

import re
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit

# A list of what may pass, because a credential can be in a header of any name.
_FORWARDED_HEADERS = (
    *("accept", "accept-encoding", "content-type", "content-encoding", "user-agent"),
    *("anthropic-version", "anthropic-beta", "traceparent", "tracestate", "x-request-id"),
)
_OPENAI_CALL = re.compile(r"/(?:chat/completions|completions|responses|embeddings)$")
_OTHER_CALL = re.compile(r"/(?:v1/messages|api/\w+)$")


@dataclass(frozen=True, slots=True, eq=False)
class Fallback:
    """An endpoint that speaks the same protocol as the primary."""

    base_url: str = field(repr=False)
    """As the SDK would take it."""
    _: KW_ONLY
    api_key: str | None = field(default=None, repr=False)
    model: str | None = None
    """Used unless the advice names one."""
    provider: str | None = None
    """The label on its lines. By default it is told from the URL."""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    http_client: Any = None
    """A client of the primary's library and kind, for certificates or a proxy of its own."""

    def __post_init__(self) -> None:
        url = urlsplit(self.base_url)
        if url.scheme not in ("http", "https") or not url.hostname or url.username:
            raise ValueError("a fallback's base_url must be a plain URL, such as http://127.0.0.1:8080/v1")


def url_for(fallback: Fallback, path: str) -> str:
    """The primary's query is left behind, since it may hold a key."""
    url = urlsplit(fallback.base_url)
    base = url.path.rstrip("/")
    if call := _OPENAI_CALL.search(path):
        path = (base or "/v1") + call[0]
    else:
        path = base.removesuffix("/v1") + (call[0] if (call := _OTHER_CALL.search(path)) else path)
    return url._replace(path=path).geturl()


def headers_for(fallback: Fallback, request: Any) -> dict[str, str]:
    headers = {name: request.headers[name] for name in _FORWARDED_HEADERS if name in request.headers}
    if fallback.api_key and request.url.path.endswith("/v1/messages"):
        headers["x-api-key"] = fallback.api_key
    elif fallback.api_key:
        headers["authorization"] = f"Bearer {fallback.api_key}"
    return headers | {name.lower(): value for name, value in fallback.headers.items()}


class Connections:
    """The primary's transport will not do here: it may hold a client certificate, or a socket's path."""

    def __init__(self) -> None:
        self._clients: dict[str, Any] = {}

    def send(self, fallback: Fallback, request: Any, library: ModuleType) -> Any:
        client = fallback.http_client or self._client(library, "Client")
        return _without_cookies_or_redirect(client.send(request, stream=True, follow_redirects=False))

    async def send_async(self, fallback: Fallback, request: Any, library: ModuleType) -> Any:
        client = fallback.http_client or self._client(library, "AsyncClient")
        return _without_cookies_or_redirect(await client.send(request, stream=True, follow_redirects=False))

    def close(self) -> None:
        if client := self._clients.pop("Client", None):
            client.close()

    async def aclose(self) -> None:
        if client := self._clients.pop("AsyncClient", None):
            await client.aclose()

    def _client(self, library: ModuleType, kind: str) -> Any:
        if kind not in self._clients:
            # A whole service's traffic may come this way, and the default pool holds 100.
            self._clients.setdefault(
                kind, getattr(library, kind)(limits=library.Limits(max_connections=None))
            )
        return self._clients[kind]


def _without_cookies_or_redirect(response: Any) -> Any:
    """The caller takes this for the primary's response, and would follow a redirect with its key."""
    response.headers.pop("set-cookie", None)
    if 300 <= response.status_code < 400:
        response.status_code = 502
        response.extensions.pop("reason_phrase", None)
    return response
