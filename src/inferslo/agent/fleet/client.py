"""Instant queries against Prometheus's HTTP API, with errors that never show the URL's credentials."""

import math
from typing import NamedTuple

import httpx

from inferslo.errors import UsageError
from inferslo.records import LABELS

_TIMEOUT = httpx.Timeout(120, connect=10)
_EXAMPLE = "give the server's address, such as http://prometheus:9090"


class Point(NamedTuple):
    labels: dict[str, str]
    value: float


class Prometheus:
    def __init__(self, url: str) -> None:
        try:
            base = httpx.URL(url if "://" in url else f"http://{url}")
        except (httpx.InvalidURL, ValueError):
            base = httpx.URL()
        # An unescaped / ? or # in a password makes its first part look like the host.
        if (
            base.scheme not in ("http", "https")
            or not base.host
            or "@" in f"{base.raw_path!r}{base.fragment}"
        ):
            raise UsageError(f"--prometheus: this is not a URL; {_EXAMPLE}, and percent-encode any password")
        path = base.path.rstrip("/").removesuffix("/query").removesuffix("/api/v1").removesuffix("/graph")
        self._url = base.copy_with(path=f"{path}/api/v1/query")
        self.name = f"Prometheus at {base.netloc.decode()}"
        self._http = httpx.Client(timeout=_TIMEOUT)

    def close(self) -> None:
        self._http.close()

    def query(self, expression: str, at: float) -> list[Point]:
        """Return the series whose value is a number."""
        try:
            reply = self._http.post(self._url, data={"query": expression, "time": f"{at:.3f}"})
        except httpx.HTTPError as error:
            slow = isinstance(error, httpx.TimeoutException)
            # Any other error may quote the reply, and a reply may echo the password.
            why = error if isinstance(error, httpx.ConnectError) else type(error).__name__
            cause = "did not answer in time" if slow else f"cannot be reached ({why})"
            raise UsageError(f"{self.name} {cause}; check the address, and that it is running") from None
        if reply.status_code in (401, 403):
            raise UsageError(
                f"{self.name} refused the request ({reply.status_code}); "
                "put credentials that it accepts in the URL, as in https://user:password@host"
            )
        try:
            body = reply.json()
            if body["status"] != "success":
                raise UsageError(f"{self.name} could not run a query: {str(body['error'])[:300]}")
            points = [
                Point(_as_exposed(one["metric"]), float(one["value"][1])) for one in body["data"]["result"]
            ]
        except (ValueError, LookupError, TypeError):
            raise UsageError(
                f"{self.name} did not answer as Prometheus does (HTTP {reply.status_code}); "
                f"{_EXAMPLE}, with any path that comes before /api/v1"
            ) from None
        return [point for point in points if math.isfinite(point.value)]


def _as_exposed(labels: dict[str, str]) -> dict[str, str]:
    """Undo Prometheus's renaming of our labels where the scrape configuration sets the same ones."""
    return labels | {name: labels[key] for name in LABELS if (key := f"exported_{name}") in labels}
