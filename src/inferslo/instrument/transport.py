"""Measures an application's calls to a model, through httpx or httpx2."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self, TypeVar, Unpack

from inferslo.instrument.advice import Applicable
from inferslo.instrument.advice_client import AdviceClient
from inferslo.instrument.destinations import Target
from inferslo.instrument.drafts import content_of, library_of
from inferslo.instrument.exchange import Exchange, header_texts
from inferslo.instrument.fallbacks import Connections, Fallback
from inferslo.instrument.labels import Labels
from inferslo.instrument.limits import Limits
from inferslo.instrument.providers import provider_of
from inferslo.instrument.retries import begin_attempt
from inferslo.instrument.safety import guarded
from inferslo.instrument.settings import Settings
from inferslo.instrument.shaping import NO_RETRY, Plan, Shaping
from inferslo.instrument.streams import WatchedAsync, WatchedSync, Watcher, watched

# Type checkers should accept a Transport for either library's clients. At run time it may inherit from
# neither: one may be missing, and Anthropic's SDK refuses whatever descends from httpx.
if TYPE_CHECKING:
    _Base = Any
else:
    _Base = object

_Client = TypeVar("_Client")


class Transport(_Base):  # type: ignore[misc]
    """Wraps a transport of httpx or httpx2, sync or async, and writes a line for each request.

    It alters a request only if it is given `limits`, or `advice` with the actions to `apply`.
    """

    def __init__(
        self,
        transport: Any,
        *,
        destination: Target = None,
        paths: Iterable[str] | None = None,
        advice: AdviceClient | None = None,
        apply: Iterable[Applicable] = (),
        fallbacks: Mapping[str, Fallback] | None = None,
        limits: Limits | None = None,
        **labels: Unpack[Labels],
    ) -> None:
        if not hasattr(transport, "handle_request") and not hasattr(transport, "handle_async_request"):
            raise TypeError(
                f"{type(transport).__name__} is not a transport; pass one such as httpx.HTTPTransport(), "
                "or give a whole client to instrument_client()"
            )
        # Wrapping twice would count each request twice.
        self._inner: Any = transport._inner if isinstance(transport, Transport) else transport
        self._settings = Settings(destination, paths, labels)
        shapes = advice or apply or fallbacks or limits
        self._shaping = Shaping(advice, apply, fallbacks, limits) if shapes else None
        self._connections = Connections()

    def handle_request(self, request: Any) -> Any:
        exchange = self._begin(request)
        plan = self._plan(request, exchange) or Plan(request)
        try:
            if plan.fallback:
                response = self._connections.send(plan.fallback, plan.request, library_of(request))
            else:
                response = plan.refusal or self._inner.handle_request(plan.request)
        except BaseException as error:
            _fail(exchange, error)
            raise
        _follow(exchange, plan, response, WatchedSync)
        return response

    async def handle_async_request(self, request: Any) -> Any:
        exchange = self._begin(request)
        plan = self._plan(request, exchange) or Plan(request)
        try:
            if plan.fallback:
                response = await self._connections.send_async(
                    plan.fallback, plan.request, library_of(request)
                )
            else:
                response = plan.refusal or await self._inner.handle_async_request(plan.request)
        except BaseException as error:
            _fail(exchange, error)
            raise
        _follow(exchange, plan, response, WatchedAsync)
        return response

    def close(self) -> None:
        self._connections.close()
        self._inner.close()

    async def aclose(self) -> None:
        await self._connections.aclose()
        await self._inner.aclose()

    def __enter__(self) -> Self:
        self._inner.__enter__()
        return self

    def __exit__(self, *failure: object) -> None:
        self._connections.close()
        self._inner.__exit__(*failure)

    async def __aenter__(self) -> Self:
        await self._inner.__aenter__()
        return self

    async def __aexit__(self, *failure: object) -> None:
        await self._connections.aclose()
        await self._inner.__aexit__(*failure)

    @guarded
    def _begin(self, request: Any) -> Exchange | None:
        url = request.url
        if not self._settings.counts(
            request.method, path := url.path, headers := header_texts(request.headers.raw)
        ):
            return None
        exchange = Exchange(self._settings.begin(), headers)
        exchange.attempt = begin_attempt(headers)
        exchange.seen.update(route=path, provider=provider_of(url))
        exchange.request_body.add(content_of(request) or b"")
        return exchange

    @guarded
    def _plan(self, request: Any, exchange: Exchange | None) -> Plan | None:
        return self._shaping.plan(request, exchange) if self._shaping and exchange else None


def _fail(exchange: Exchange | None, error: BaseException) -> None:
    if exchange:
        exchange.fail(error)


@guarded
def _follow(exchange: Exchange | None, plan: Plan, response: Any, watcher: Watcher) -> None:
    if not exchange:
        return
    if plan.is_last_attempt:
        response.headers.update(NO_RETRY)
    # A cache or a mock may hand over a response that is already read.
    exchange.respond(response.status_code, header_texts(response.headers.raw), unpacked=response.is_closed)
    if response.is_closed:
        exchange.feed(response.content)
        exchange.end()
    else:
        response.stream = watched(response.stream, watcher, exchange, plan.check_deadline)


def instrument_client(
    client: _Client,
    *,
    destination: Target = None,
    paths: Iterable[str] | None = None,
    advice: AdviceClient | None = None,
    apply: Iterable[Applicable] = (),
    fallbacks: Mapping[str, Fallback] | None = None,
    limits: Limits | None = None,
    **labels: Unpack[Labels],
) -> _Client:
    """Make an OpenAI, Anthropic, httpx or httpx2 client write a line for each request, and return it.

    The client keeps its proxies, certificates and connection limits, which `transport=` would replace.
    """
    http: Any = client if hasattr(client, "_mounts") else getattr(client, "_client", None)
    if not hasattr(http, "_mounts") or not hasattr(http, "_transport"):
        raise TypeError(
            f"{type(client).__name__} has no httpx or httpx2 client inside; "
            "pass the HTTP client that it uses, or put measure() around its calls"
        )
    globs = paths if paths is None or isinstance(paths, str) else list(paths)
    actions = apply if isinstance(apply, str) else list(apply)
    shaping: dict[str, Any] = {"advice": advice, "apply": actions, "fallbacks": fallbacks, "limits": limits}

    def wrap(transport: object) -> Transport:
        return Transport(transport, destination=destination, paths=globs, **shaping, **labels)

    http._transport = wrap(http._transport)
    http._mounts = {pattern: mount and wrap(mount) for pattern, mount in http._mounts.items()}
    # The transport would refuse a further attempt, but this way the caller gets the first one's own error.
    sdk: Any = client
    if limits and limits.max_retries is not None and hasattr(sdk, "max_retries"):
        sdk.max_retries = min(sdk.max_retries, limits.max_retries)
    return client
