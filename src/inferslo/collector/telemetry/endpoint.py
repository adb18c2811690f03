"""Reads chosen metrics from a Prometheus text endpoint, within a deadline and a size."""

import base64
import http.client
import io
import re
import socket
import ssl
import time
from collections.abc import Iterable, Sequence
from contextlib import closing
from itertools import groupby
from typing import Any, NamedTuple, cast
from urllib.parse import quote, unquote, urlsplit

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
        self._url = urlsplit(url)
        self._path = self._url.path if self._url.path.strip("/") else "/metrics"
        self.address = self._url.netloc.rpartition("@")[2] + self._path
        """Fit for logs and labels: without the credentials and the query that the URL may hold."""
        self._names = frozenset(names)
        # A literal first byte lets the search skip from line to line.
        self._wanted = re.compile(
            rb"\n((?:%b)[{ \t].*)" % _any_of(sorted(name.encode() for name in self._names))
        )
        self._timeout_seconds = timeout_seconds
        self._token = token
        self._tls = ssl.create_default_context() if self._url.scheme == "https" else None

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
        try:
            return self._get(time.monotonic() + self._timeout_seconds)
        except TimeoutError:
            cause = f"no complete reply within {self._timeout_seconds:g} s"
            raise TelemetryError(cause, "check whether the server is stuck or overloaded") from None
        except ssl.SSLError as error:
            fix = "check the URL's scheme, or name the authority's certificate in SSL_CERT_FILE"
            raise TelemetryError(f"TLS failed ({error.reason})", fix) from None
        except OSError as error:
            cause = f"the connection failed ({error.strerror or 'closed without a reply'})"
            raise TelemetryError(cause, "check the URL, and that the server is running") from None
        except (http.client.HTTPException, ValueError):
            raise TelemetryError("the reply is cut short or is not HTTP", _CHECK_URL) from None

    def _get(self, deadline: float) -> bytes:
        host, port, timeout = self._url.hostname or "", self._url.port, self._timeout_seconds
        connection = (
            http.client.HTTPSConnection(host, port or 443, timeout=timeout, context=self._tls)
            if self._tls
            else http.client.HTTPConnection(host, port or 80, timeout=timeout)
        )
        target = quote(self._path + (f"?{self._url.query}" if self._url.query else ""), safe="%/?&=:+,;@[]")
        with closing(connection):
            connection.request("GET", target, headers=self._headers())
            response = http.client.HTTPResponse(cast(socket.socket, _Hurried(connection.sock, deadline)))
            response.begin()
            if response.status != 200:
                raise TelemetryError(f"it answered {response.status}", _advice(response.status))
            page = response.read(MAX_BYTES + 1)
        if len(page) > MAX_BYTES:
            raise TelemetryError(f"the page is over {MAX_BYTES >> 20} MiB", _CHECK_URL)
        if response.length:
            raise http.client.IncompleteRead(b"")
        return page

    def _headers(self) -> dict[str, str]:
        headers = {"Accept": "text/plain; version=0.0.4", "User-Agent": "inferslo", "Connection": "close"}
        if self._token is not None:
            try:
                headers["Authorization"] = f"Bearer {self._token.reveal()}"
            except UsageError as error:
                cause, _, fix = str(error).rpartition("; ")
                raise TelemetryError(cause, fix) from None
        elif self._url.username is not None:
            pair = f"{unquote(self._url.username)}:{unquote(self._url.password or '')}"
            headers["Authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
        return headers


class _Hurried(io.RawIOBase):
    """A socket with one deadline for all reads. A timeout on each would let a trickle go on for ever."""

    def __init__(self, sock: socket.socket, deadline: float) -> None:
        self._sock = sock
        self._deadline = deadline

    def makefile(self, mode: str) -> io.BufferedReader:
        return io.BufferedReader(self)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError
        self._sock.settimeout(left)
        return self._sock.recv_into(buffer)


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
