"""Who may use the agent's routes."""

import logging
import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import Struct
from prometheus_client.metrics_core import Metric

from inferslo.agent.engine import Engine
from inferslo.agent.http.access.hosts import Hosts, is_loopback
from inferslo.agent.http.access.tls import Certificate
from inferslo.agent.http.access.tokens import Tokens, offered_in
from inferslo.agent.protocols import MetricSource
from inferslo.catalogue.access import REFUSALS
from inferslo.collector.otlp.spans import RefusedError
from inferslo.config.schema import Config
from inferslo.errors import UsageError
from inferslo.exporters.metrics.exposition import family

READING_METHODS = ("GET", "HEAD")
OPEN_PATHS = ("/healthz", "/readyz")

log = logging.getLogger(__name__)


class Refusal(Struct, frozen=True):
    reason: str
    status: int
    message: str
    challenge: str | None = None


_BEARER, _BASIC = 'Bearer realm="inferslo"', 'Basic realm="inferslo"'
_SEND = "send access.token (or INFERSLO_TOKEN) as `Authorization: Bearer TOKEN`"
_SEND_TO_READ = (
    "send access.read_token or access.token as `Authorization: Bearer TOKEN`, or as the password of any user"
)
_SET = "set access.token in its configuration, or INFERSLO_TOKEN in its environment"
_OR_OPEN = "or set access.open_reads to let anyone read"

_NO_TOKEN = Refusal("no_token", 401, f"this needs a token; {_SEND}", _BEARER)
_WRONG_TOKEN = Refusal("wrong_token", 401, f"this token does not allow writing; {_SEND}", _BEARER)
_NO_READ_TOKEN = Refusal("no_token", 401, f"this needs a token; {_SEND_TO_READ}", _BASIC)
_WRONG_READ_TOKEN = Refusal("wrong_token", 401, f"this token is not known; {_SEND_TO_READ}", _BASIC)
_NOT_CONFIGURED = Refusal(
    "token_not_configured", 403, f"this agent takes writes only with a token, and has none; {_SET}"
)
_NOT_CONFIGURED_TO_READ = Refusal(
    "token_not_configured", 403, f"beyond loopback this agent needs a token, and has none; {_SET}, {_OR_OPEN}"
)
_UNREADABLE = Refusal(
    "token_unreadable", 503, "the agent cannot read its own token, and its log says why; try again later"
)
_WEB_PAGE = Refusal("web_page", 403, "web pages may not post to the agent; send it without an Origin header")
_UNKNOWN_HOST = Refusal(
    "unknown_host", 403, "the agent is not known by the name in the Host header; add that to access.hosts"
)
_REFUSALS = (_NO_TOKEN, _WRONG_TOKEN, _NOT_CONFIGURED, _UNREADABLE, _WEB_PAGE, _UNKNOWN_HOST)


class Gate(MetricSource):
    """Judges a call by its method and headers alone, so a route that is added later is guarded too."""

    def __init__(self, config: Config, *, proven: bool = False) -> None:
        """Raise UsageError if a token or the certificate cannot be used.

        A `proven` configuration has run before. Without its token it starts, and refuses what needs one.
        """
        self._config = config
        self._writers, self._readers = _tokens(config)
        if not proven and (problem := self._writers.problem() or self._readers.problem()):
            raise UsageError(problem)
        self._has_token = bool(self._writers or self._readers)
        self.key_pair = Certificate(config.access.tls).pair if config.access.tls else None
        self._hosts = Hosts(config)
        # From zero, so that `increase` sees the first one.
        self._refusals = Counter(dict.fromkeys([*(one.reason for one in _REFUSALS), "busy", "too_slow"], 0))
        self._counting = threading.Lock()

    def guards_read(self, path: str) -> bool:
        access = self._config.access
        opened = access.open_reads or path in OPEN_PATHS or (path == "/metrics" and access.open_metrics)
        return self.guards_writes(self._config.listen) and not opened

    def guards_writes(self, address: str) -> bool:
        # A write's reply shows the advice, so a read token alone guards writes too.
        return self._has_token or not is_loopback(address)

    def refusal(self, method: str, path: str, headers: Mapping[str, str]) -> Refusal | None:
        """Judge a call over HTTP."""
        if method in READING_METHODS:
            found = None if path in OPEN_PATHS else self._reading(path, headers)
        elif "origin" in headers or "sec-fetch-site" in headers:
            # Any page in the operator's browser can post to loopback. Browsers send these; programs do not.
            found = _WEB_PAGE
        elif self.guards_writes(self._config.listen):
            found = self._writing(headers.get("authorization", ""))
        else:
            found = None if self._hosts.known(headers) else _UNKNOWN_HOST
        if found:
            self.count(found.reason, found.message)
        return found

    def admit_grpc(self, authorization: str) -> None:
        """Raise RefusedError. No browser speaks gRPC, so only the token matters."""
        if self.guards_writes(self._config.otlp.grpc_listen or self._config.listen) and (
            found := self._writing(authorization)
        ):
            self.count(found.reason, found.message)
            raise RefusedError(found.message, found.status)

    def count(self, reason: str, message: str = "") -> None:
        with self._counting:
            self._refusals[reason] += 1
            count = self._refusals[reason]
        # Many senders hide the reply. Nothing of the call is logged: any part of it could be a secret.
        if str(count).rstrip("0") == "1":  # The 1st, 10th, 100th and so on.
            log.warning("refused a call (%s, %d so far)%s", reason, count, message and f": {message}")

    def metrics(self, now: float) -> Iterator[Metric]:
        yield family(REFUSALS, (({"reason": reason}, n) for reason, n in dict(self._refusals).items()))

    def _writing(self, authorization: str) -> Refusal | None:
        if not self._writers:
            return _NOT_CONFIGURED
        # Not Basic, which a browser remembers and sends unasked.
        if (offered := offered_in(authorization, basic=False)) is None:
            return _NO_TOKEN
        return {True: None, False: _WRONG_TOKEN, None: _UNREADABLE}[self._writers.match(offered)]

    def _reading(self, path: str, headers: Mapping[str, str]) -> Refusal | None:
        guarded = self.guards_read(path)
        if not guarded and self._hosts.known(headers):
            return None
        offered = offered_in(headers.get("authorization", ""), basic=True)
        verdicts = [] if offered is None else [self._readers.match(offered), self._writers.match(offered)]
        if any(verdicts):
            return None
        if not guarded:
            return _UNKNOWN_HOST
        if not self._has_token:
            return _NOT_CONFIGURED_TO_READ
        if offered is None:
            return _NO_READ_TOKEN
        return _UNREADABLE if verdicts[0 if self._readers else 1] is None else _WRONG_READ_TOKEN


def gate_of(engine: Engine) -> Gate:
    """Return the engine's one gate, which HTTP and gRPC share."""
    return engine.parts.find(Gate)


def tls_options(config: Config) -> dict[str, Any]:
    """Return uvicorn's settings for TLS."""
    if config.access.tls is None:
        return {}
    context = Certificate(config.access.tls).context
    return {"ssl_context_factory": lambda *_: context}


def warnings(config: Config) -> Iterator[str]:
    """Only warnings, since a configuration is often checked far from where it will run."""
    writers, readers = _tokens(config)
    problems = [writers.problem(), readers.problem()]
    try:
        tls_options(config)
    except UsageError as error:
        problems.append(str(error))
    yield from (f"{problem} (the agent will not start without it)" for problem in problems if problem)
    exposed = [one for one in (config.listen, config.otlp.grpc_listen) if one and not is_loopback(one)]
    if not writers and (exposed or readers):
        where = f"on {' and '.join(exposed)}" if exposed else "with a read token"
        yield f"{where} the agent refuses pushes, spans, webhooks and overrides until it has a token; {_SET}"
    if not (writers or readers or config.access.open_reads or is_loopback(config.listen)):
        scrapes = "" if config.access.open_metrics else "scrapes, "
        yield (
            f"on {config.listen} the agent refuses {scrapes}its status page and every other read until it "
            f"has a token; {_SET}, {_OR_OPEN}"
        )


def _tokens(config: Config) -> tuple[Tokens, Tokens]:
    access = config.access
    return (
        Tokens("access.token" if access.token else "INFERSLO_TOKEN_FILE", access.write_secrets),
        Tokens("access.read_token" if access.read_token else "INFERSLO_READ_TOKEN_FILE", access.read_secrets),
    )
