"""What every receiver has in common: its secrets, its rate limit, and what its responses mean."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import ClassVar, Literal

import httpx

from inferslo import __version__
from inferslo.config.notifiers import Notifier
from inferslo.config.secrets import Secret
from inferslo.errors import UsageError
from inferslo.exporters.announcement import Announcer
from inferslo.exporters.notifiers.wording import digest
from inferslo.ledger.outbox import Addressee, Notice
from inferslo.slo.alerts import Severity
from inferslo.units import HOUR, MINUTE

_TIMEOUT_SECONDS = 10
_MAX_RETRY_AFTER_SECONDS = HOUR
_ANSWER_BYTES = 1024


@dataclass(frozen=True, slots=True)
class Result:
    word: Literal["sent", "failed", "refused"]
    """What failed is sent again. What was refused never is."""
    problem: str | None = None
    """Cause and fix. It quotes neither a URL nor an answer, since either may hold a secret."""
    wait_seconds: float = 0
    """How long the receiver must be left alone."""
    requests: int = 1


@dataclass(frozen=True, slots=True)
class Pace:
    """A rate limit. Requests are `gap_seconds` apart, and after a `burst`, `refill_seconds` apart."""

    gap_seconds: float
    burst: int = 1
    refill_seconds: float = 0
    longest_retry_seconds: float = MINUTE
    misconfigured_wait_seconds: float = 5 * MINUTE


def new_client() -> httpx.Client:
    return httpx.Client(timeout=_TIMEOUT_SECONDS, headers={"user-agent": f"inferslo/{__version__}"})


class BaseReceiver(ABC):
    """Secrets are read for each request, so that a replaced file takes effect at once."""

    PACE: ClassVar[Pace]
    ADVICE: ClassVar[str] = "check its URL"

    def __init__(self, kind: str, name: str, severities: Sequence[Severity], announcer: Announcer) -> None:
        self.kind = kind
        self.name = name
        self.severities = severities
        self.announcer = announcer

    @property
    def title(self) -> str:
        """Its name in an error about its settings."""
        return f"notifier {self.name}"

    @abstractmethod
    def destination(self) -> Sequence[str]:
        """Read and check every secret, and return what decides where messages end up."""

    @abstractmethod
    def requests(self, notices: Sequence[Notice]) -> Iterable[httpx.Request]:
        """Yield the requests that deliver a batch."""

    def batch(self, due: Sequence[Notice]) -> Sequence[Notice]:
        """Choose which of the waiting notices, the most urgent first, go out together."""
        return due[:1]

    def trial(self, notice: Notice) -> Iterable[httpx.Request]:
        """Yield the requests of a test, which leave nothing open."""
        return self.requests([notice])

    def addressee(self) -> Addressee:
        """Raises UsageError if a secret is missing or malformed."""
        return Addressee(self.kind, self.name, digest(*self.destination()))

    def post(self, client: httpx.Client, requests: Iterable[httpx.Request]) -> Result:
        """Send these in order, and stop at the first that fails."""
        wait, count = 0.0, 0
        try:
            for request in requests:
                count += 1
                request.headers["user-agent"] = client.headers["user-agent"]
                request.extensions["timeout"] = client.timeout.as_dict()
                response = client.send(request, stream=True)
                try:
                    answer = next(response.iter_raw(_ANSWER_BYTES), b"")
                finally:
                    response.close()
                self.observe(response)
                wait = min(self.wait_asked(response), _MAX_RETRY_AFTER_SECONDS)
                if not response.is_success:
                    return self._failure(response.status_code, answer, wait, count)
        except UsageError as error:
            return Result("failed", str(error))
        except (httpx.HTTPError, UnicodeError) as error:  # The latter is a host name that DNS cannot spell.
            return Result("failed", f"no answer ({type(error).__name__}); check the address and the network")
        return Result("sent", None, wait, count)

    def observe(self, response: httpx.Response) -> None:  # noqa: B027
        """Read a response's headers. Most receivers need not."""

    def wait_asked(self, response: httpx.Response) -> float:
        """Return the seconds that the response's Retry-After asks for, or 0."""
        asked = str(response.headers.get("retry-after", "")).strip()
        if asked.isascii() and asked.replace(".", "", 1).isdigit():
            return float(asked)
        with suppress(ValueError, OverflowError):
            return max(parsedate_to_datetime(asked).timestamp() - time.time(), 0)
        return 0

    def explain(self, answer: bytes) -> str:
        """Return the cause and the fix, given the first bytes of an error response."""
        return f"; {self.ADVICE}"

    def _failure(self, status: int, answer: bytes, wait: float, requests: int) -> Result:
        if status >= 500 or status in (408, 425, 429):
            return Result("failed", f"it answered {status}; it is busy or down", wait, requests)
        problem = f"it answered {status}{self.explain(answer)}"
        if status < 400 or status in (401, 403, 404, 405, 407, 410):
            # The message is not at fault, so it is kept for when the address or the key has been put right.
            return Result("failed", problem, max(wait, self.PACE.misconfigured_wait_seconds), requests)
        return Result("refused", problem, wait, requests)


class Receiver(BaseReceiver):
    """A receiver that is configured under `notifiers:`."""

    def __init__(self, name: str, settings: Notifier, announcer: Announcer) -> None:
        super().__init__(settings.kind, name, settings.routed, announcer)
        self.settings = settings

    def secret(self, key: str) -> str:
        value: str | Secret | None = getattr(self.settings, key)
        try:
            return value.reveal() if isinstance(value, Secret) else value or ""
        except UsageError as error:
            raise UsageError(f"{key}: {error}") from None

    def url(self, default: str = "") -> str:
        url = self.secret("url") or default
        with suppress(httpx.InvalidURL, ValueError):
            parsed = httpx.URL(url)
            if parsed.scheme in ("http", "https") and parsed.host and (parsed.port or 0) < 2**16:
                return url
        raise UsageError("url: this is not a URL; give all of it, from https:// on, without quotes")
