"""Instant queries against Prometheus's HTTP API, with errors that never show the URL's credentials."""

import math
import re
from typing import Any, NamedTuple

import httpx

from inferslo.errors import UsageError
from inferslo.records import LABELS

_TIMEOUT = httpx.Timeout(120, connect=10)
_TENANT = re.compile(r"[\w!.*'()|-]+", re.ASCII)
_EXAMPLE = "give the server's address, such as http://prometheus:9090"


class Point(NamedTuple):
    labels: dict[str, str]
    value: float


class Prometheus:
    def __init__(self, url: str, tenant: str | None = None, token: str | None = None) -> None:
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
        if token and base.userinfo:
            raise UsageError(
                "--prometheus: there is both a password in the URL and a token; give one of them"
            )
        if tenant and not _TENANT.fullmatch(tenant):
            raise UsageError("--prometheus-tenant: this is no tenant's name; use letters, digits and - _ . |")
        headers = {"X-Scope-OrgID": tenant, "Authorization": token and f"Bearer {token}"}
        self._secrets = list(filter(None, (token, base.password)))
        self._http = httpx.Client(timeout=_TIMEOUT, headers={k: text for k, text in headers.items() if text})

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
                "name the tenant with --prometheus-tenant, give a bearer token with --prometheus-token-file, "
                "or put credentials that it accepts in the URL, as in https://user:password@host"
            )
        try:
            body = reply.json()
            if body["status"] != "success":
                raise UsageError(f"{self.name} could not run a query: {self._quoted(body['error'])}")
            self._refuse_partial(body)
            points = [
                Point(_as_exposed(one["metric"]), float(one["value"][1])) for one in body["data"]["result"]
            ]
        except (ValueError, LookupError, TypeError):
            raise UsageError(
                f"{self.name} did not answer as Prometheus does (HTTP {reply.status_code}); "
                f"{_EXAMPLE}, with any path that comes before /api/v1"
            ) from None
        return [point for point in points if math.isfinite(point.value)]

    def _refuse_partial(self, body: dict[str, Any]) -> None:
        """Thanos answers 200 with warnings while a store is down, and VictoriaMetrics with `isPartial`."""
        # Prometheus 2.48 and its successors first sent mere hints as warnings too.
        warnings = [one for one in body.get("warnings") or () if not str(one).startswith("PromQL info")]
        if warnings or body.get("isPartial"):
            why = f" ({self._quoted(warnings[0])})" if warnings else ""
            raise UsageError(
                f"{self.name} warns that its answer is incomplete{why}, so a verdict could be wrong; "
                "try again when all of its stores are up"
            )

    def _quoted(self, message: object) -> str:
        text = str(message)
        for secret in self._secrets:
            text = text.replace(secret, "…")
        return text[:300]


def _as_exposed(labels: dict[str, str]) -> dict[str, str]:
    """Undo Prometheus's renaming of our labels where the scrape configuration sets the same ones."""
    return labels | {name: labels[key] for name in LABELS if (key := f"exported_{name}") in labels}
