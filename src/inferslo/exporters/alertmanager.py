"""Keeps an Alertmanager told of the open alerts, by its v2 contract."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime

import httpx

from inferslo.config.secrets import Secret, reveal_url
from inferslo.errors import UsageError
from inferslo.exporters.announcement import Announcer
from inferslo.slo.alerts import Alert
from inferslo.units import MINUTE, rfc3339

RESEND_SECONDS = 30
RETRY_SECONDS = 3
VALID_SECONDS = 15 * MINUTE
"""Alertmanager resolves an alert that is not renewed in this time, so a restart may take this long."""
RESOLUTION_SECONDS = 5 * MINUTE
"""How long a resolution is repeated, in case Alertmanager restarted with the alert still firing."""
_PATH = "/api/v2/alerts"
_SKEW_SECONDS = 5
"""Clocks that differ by less are taken to agree, since the Date header shows only whole seconds."""

log = logging.getLogger(__name__)


def payload(alerts: Sequence[Alert], announcer: Announcer, now: float) -> list[dict[str, object]]:
    """Return the request body, for an Alertmanager whose clock says `now`.

    Of episodes with the same labels the open one is sent, or else the last. No start or end lies
    ahead, where a wrong clock may have put it: an alert would fire until such an end.
    """
    latest = {alert.key: alert for alert in sorted(alerts, key=lambda alert: alert.ended_at is None)}
    return [
        {
            "labels": announcer.labels(alert.key),
            "annotations": {
                **alert.details,
                "summary": alert.summary,
                "runbook_url": announcer.runbook_url(alert.key.kind),
            },
            "startsAt": rfc3339(min(alert.started_at, now)),
            "endsAt": rfc3339(now + VALID_SECONDS if alert.ended_at is None else min(alert.ended_at, now)),
            "generatorURL": announcer.config.agent_url + "/",
        }
        for alert in latest.values()
    ]


class Alertmanager:
    """One instance, with a thread of its own so that a dead one delays no other."""

    def __init__(
        self,
        url: str | Secret,
        announcer: Announcer,
        alerts_within: Callable[[float], Sequence[Alert]],
        clock: Callable[[], float],
        name: str = "alertmanager",
    ) -> None:
        """`alerts_within` gives the open alerts and the lately ended."""
        self._url = url
        self.name = name
        self.results = Counter(sent=0, failed=0)
        self._announcer = announcer
        self._alerts_within = alerts_within
        self._clock = clock
        self._offset = clock() - time.monotonic()
        """Its clock less our monotonic one. It would resolve an alert whose `endsAt` has passed there."""
        self._problem: str | None = None
        # Until a delivery succeeds, Alertmanager may hold any alert that could still be valid.
        self._ended_seconds = VALID_SECONDS
        self._wake = threading.Event()
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name=self.name, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def nudge(self) -> None:
        """Send at once, because something has changed."""
        self._wake.set()

    def stop(self) -> None:
        """Renew the open alerts a last time, which gives a restart the whole of their validity."""
        self._stopping = True
        self._wake.set()
        self._thread.join(timeout=3)

    def send(self, client: httpx.Client) -> bool:
        now = self._its_time()
        alerts = self._alerts_within(self._ended_seconds)
        if not alerts:
            return True
        try:
            response = client.post(self._endpoint(), json=payload(alerts, self._announcer, now))
            problem = None if response.is_success else f"it answered {response.status_code}"
            self._learn_time(response)
        except UsageError as error:
            problem = str(error)
        except (httpx.HTTPError, UnicodeError) as error:  # The latter is a host name that DNS cannot spell.
            problem = type(error).__name__
        self.results["failed" if problem else "sent"] += 1
        if problem and problem != self._problem:
            log.error("cannot deliver alerts to %s (%s); check its URL. Retrying.", self.name, problem)
        elif self._problem and not problem:
            log.info("alerts reach %s again", self.name)
        self._problem = problem
        self._ended_seconds = VALID_SECONDS if problem else RESOLUTION_SECONDS
        return problem is None

    def _endpoint(self) -> httpx.URL:
        """A secret is read for each request, so that a replaced file takes effect at once."""
        try:
            base = httpx.URL(reveal_url(self._url))
            return base.copy_with(path=base.path.rstrip("/").removesuffix(_PATH) + _PATH)
        except httpx.InvalidURL:
            raise UsageError("this is not a URL; check its host and path") from None

    def _its_time(self) -> float:
        ours, its = self._clock(), time.monotonic() + self._offset
        return ours if abs(ours - its) < _SKEW_SECONDS else its

    def _learn_time(self, response: httpx.Response) -> None:
        with suppress(ValueError, OverflowError):
            offset = parsedate_to_datetime(response.headers.get("date", "")).timestamp() - time.monotonic()
            if abs(offset - self._offset) >= MINUTE:
                self.nudge()  # What it has just been told has the wrong times.
            self._offset = offset

    def _run(self) -> None:
        with httpx.Client(timeout=10) as client:
            while True:
                self._wake.clear()
                last = self._stopping
                delivered = self.send(client)
                if last:
                    return
                self._wake.wait(RESEND_SECONDS if delivered else RETRY_SECONDS)
