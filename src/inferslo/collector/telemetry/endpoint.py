"""Reads chosen metrics from a Prometheus text endpoint, within a deadline and a size."""

import asyncio
import re
import socket
import ssl
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple
from urllib.parse import urlsplit

import httpx
from prometheus_client.parser import text_string_to_metric_families

from inferslo.collector.telemetry.source import LARGEST_FIGURE, TelemetryError
from inferslo.config.secrets import Secret
from inferslo.errors import UsageError

MAX_BYTES = 8 * 2**20
MAX_SERIES = 5_000

_ANY_METRIC = re.compile(rb"\n(?:# (?:TYPE|HELP) |[A-Za-z_:][\w:]*(?:\{.*\})?[ \t]+[-+\d.NI])")
_CHECK_URL = "check that the URL is that of the metrics page"


class Scraped(NamedTuple):
    name: str
    labels: dict[str, str]
    value: float


class Endpoint:
    """Follows no redirect and uses no proxy, so that a token goes only where the URL says."""

    def __init__(
        self, url: str, names: Iterable[str], *, timeout_seconds: float = 5, token: Secret | None = None
    ) -> None:
        """`names` are whole sample names, such as `x_total` or `x_count`. No path means /metrics."""
        parts = urlsplit(url)
        path = parts.path if parts.path.strip("/") else "/metrics"
        self.address = parts.netloc.rpartition("@")[2] + path
        """Fit for logs and labels: without the credentials and the query that the URL may hold."""
        host = parts.netloc if token is None else parts.netloc.rpartition("@")[2]  # A token beats a password.
        self._url = parts._replace(netloc=host, path=path).geturl()
        self._names = frozenset(names)
        # A literal first byte lets the search skip from line to line.
        self._wanted = re.compile(
            rb"\n((?:%b)[{ \t].*)" % _any_of(sorted(name.encode() for name in self._names))
        )
        self._timeout_seconds = timeout_seconds
        self._token = token
        # Loading the authorities is slow, and a plain URL needs none.
        secure = parts.scheme == "https"
        self._tls = ssl.create_default_context() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

    def read(self) -> list[Scraped]:
        return self.parse(self.fetch())

    def parse(self, page: bytes) -> list[Scraped]:
        """Return the wanted series with a believable value: none if the page holds only other metrics."""
        page = b"\n" + page.removeprefix(b"\xef\xbb\xbf")
        lines = self._wanted.findall(page)
        if not lines and page.strip() and not _ANY_METRIC.search(page):
            raise TelemetryError("the reply is not in Prometheus's text format", _CHECK_URL)
        if len(lines) > MAX_SERIES:
            raise TelemetryError(f"the page has over {MAX_SERIES:,} of the series that are read", _CHECK_URL)
        try:
            families = list(text_string_to_metric_families(b"\n".join(lines).decode(errors="replace")))
            found = [Scraped(s.name, s.labels, float(s.value)) for one in families for s in one.samples]
        except (ValueError, IndexError, OverflowError):
            raise TelemetryError("the page has a garbled line", _CHECK_URL) from None
        # The library takes all that comes before a brace for the name.
        return [one for one in found if one.name in self._names and abs(one.value) <= LARGEST_FIGURE]

    def fetch(self) -> bytes:
        """Raise TelemetryError, which quotes neither the URL nor the reply."""
        try:
            # httpx limits each read, so a trickle could go on for ever. asyncio limits the whole.
            return asyncio.run(asyncio.wait_for(self._get(), self._timeout_seconds))
        except TimeoutError:
            cause = f"no complete reply within {self._timeout_seconds:g} s"
            raise TelemetryError(cause, "check whether the server is stuck or overloaded") from None
        except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError) as error:
            raise _explained(error) from None

    async def _get(self) -> bytes:
        async with (
            httpx.AsyncClient(verify=self._tls, timeout=None, trust_env=False) as client,
            client.stream("GET", self._url, headers=self._headers()) as response,
        ):
            if response.status_code != 200:
                raise TelemetryError(f"it answered {response.status_code}", _advice(response.status_code))
            page = bytearray()
            async for piece in response.aiter_raw():
                page += piece
                if len(page) > MAX_BYTES:
                    raise TelemetryError(f"the page is over {MAX_BYTES >> 20} MiB", _CHECK_URL)
            return bytes(page)

    def _headers(self) -> dict[str, str]:
        headers = {
            "Accept": "text/plain; version=0.0.4",
            "Accept-Encoding": "identity",
            "User-Agent": "inferslo",
        }
        if self._token is not None:
            try:
                headers["Authorization"] = f"Bearer {self._token.reveal()}"
            except UsageError as error:
                cause, _, fix = str(error).rpartition("; ")
                raise TelemetryError(cause, fix) from None
        return headers


def _explained(error: Exception) -> TelemetryError:
    """The library's own messages are left out, since they may quote the URL or the reply."""
    root: BaseException = error
    while not isinstance(root, ssl.SSLError) and (inner := root.__cause__ or root.__context__):
        root = inner
    if isinstance(root, ssl.SSLError) and root.reason:
        fix = "check the URL's scheme, or name the authority's certificate in SSL_CERT_FILE"
        return TelemetryError(f"TLS failed ({root.reason})", fix)
    if isinstance(error, httpx.ConnectError):
        why = "the host is unknown" if isinstance(root, socket.gaierror) else "refused or unreachable"
        return TelemetryError(
            f"the connection failed ({why})", "check the URL, and that the server is running"
        )
    cause = "the connection closed without a reply, or the reply is cut short or is not HTTP"
    return TelemetryError(cause, f"{_CHECK_URL}, and see the server's own log")


def _any_of(names: Sequence[bytes]) -> bytes:
    """Spell sorted names as a tree, in which the search reads a shared start such as `vllm:` only once."""
    if len(names) < 2:
        return b"".join(map(re.escape, names))
    branches = groupby(names, lambda name: name[:1])
    return b"|".join(
        re.escape(first) + b"(?:%b)" % _any_of([name[1:] for name in group]) for first, group in branches
    )


def _advice(status: int) -> str:
    if 300 <= status < 400:
        return "redirects are not followed, so give the final URL"
    if status in (401, 403):
        return "check the token"
    if status in (404, 501):
        return f"{_CHECK_URL}, and that the server's metrics are switched on"
    return "see the server's own log"
