"""One Alertmanager instance, through its v2 API."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime

import httpx

from inferslo.config.secrets import Secret, reveal_url
from inferslo.errors import UsageError
from inferslo.exporters.announcement import Announcer
from inferslo.exporters.notifiers import wording
from inferslo.exporters.notifiers.receiver import BaseReceiver, Pace
from inferslo.ledger.outbox import Notice
from inferslo.slo.alerts import Alert, AlertKey
from inferslo.units import MINUTE, rfc3339

VALID_SECONDS = 15 * MINUTE
"""Alertmanager resolves an alert that is not renewed in this time, so a restart may take this long."""
MISSED_VALID_SECONDS = 6 * MINUTE
"""How long an alert fires that ended before it could be delivered.

Alertmanager tells no one of an alert that arrives resolved, so it must outlast the default `group_interval`
of 5 minutes, which is how long a new alert in an existing group may wait.
"""

_PATH = "/api/v2/alerts"
_TRIAL_SECONDS = MINUTE  # Outlasts the default `group_wait`, so that a route is tested too.
_SKEW_SECONDS = 5
"""Clocks that differ by less are taken to agree, since the Date header shows only whole seconds."""

Body = dict[str, object]


class Alertmanager(BaseReceiver):
    PACE = Pace(gap_seconds=0, longest_retry_seconds=3, misconfigured_wait_seconds=0)

    def __init__(self, name: str, url: str | Secret, announcer: Announcer) -> None:
        super().__init__("alertmanager", name, ("page", "ticket"), announcer)
        self._url = url
        self._offset = time.time() - time.monotonic()
        """Its clock less our monotonic one. It would resolve an alert whose `endsAt` has passed there."""

    @property
    def title(self) -> str:
        return self.name

    def destination(self) -> Sequence[str]:
        return [str(self._endpoint())]

    def batch(self, due: Sequence[Notice]) -> Sequence[Notice]:
        return due

    def requests(self, notices: Sequence[Notice]) -> Iterator[httpx.Request]:
        offset = self._offset
        yield httpx.Request("POST", self._endpoint(), json=self._payload(notices))
        if abs(self._offset - offset) >= MINUTE:  # Its answer has shown that those were the wrong times.
            yield httpx.Request("POST", self._endpoint(), json=self._payload(notices))

    def trial(self, notice: Notice) -> Iterator[httpx.Request]:
        alert, now = wording.alert_of(notice), self._server_time()
        body = self._body(alert, now, now + _TRIAL_SECONDS) | {"annotations": {"summary": alert.summary}}
        yield httpx.Request("POST", self._endpoint(), json=[body])

    def observe(self, response: httpx.Response) -> None:
        with suppress(ValueError, OverflowError):
            its_time = parsedate_to_datetime(response.headers.get("date", "")).timestamp()
            self._offset = its_time - time.monotonic()

    def _payload(self, notices: Sequence[Notice]) -> list[Body]:
        """Return the alerts to post. Of episodes with the same labels that is the open one, or else the last.

        An ended alert's `endsAt` is never in the future, where a wrong clock may have put it: the alert would
        fire until then.
        """
        now = self._server_time()
        alerts = sorted(map(wording.alert_of, notices), key=lambda alert: alert.ended_at is None)
        bodies = [
            self._body(
                alert, now, now + VALID_SECONDS if alert.ended_at is None else min(alert.ended_at, now)
            )
            for alert in {alert.key: alert for alert in alerts}.values()
        ]
        missed = [notice for notice in notices if wording.is_missed(notice)]
        episodes = Counter(map(_key, missed))
        latest = {_key(notice): notice for notice in missed}
        return bodies + [self._missed(notice, episodes[key] - 1, now) for key, notice in latest.items()]

    def _missed(self, notice: Notice, earlier_episodes: int, now: float) -> Body:
        """Describe an alert that ended undelivered. Its `missed` label keeps it from hiding a new episode."""
        alert = wording.alert_of(notice)
        annotations = {
            **self._annotations(alert),
            "summary": f"[{wording.state(notice)}] {wording.story(notice)}",
            "ended_at": rfc3339(alert.ended_at or now),
            **({"earlier_undelivered_episodes": str(earlier_episodes)} if earlier_episodes else {}),
        }
        labels = {**self.announcer.labels(alert.key), "missed": "true"}
        body = self._body(alert, now, now + MISSED_VALID_SECONDS)
        return body | {"labels": labels, "annotations": annotations}

    def _body(self, alert: Alert, now: float, ends_at: float) -> Body:
        return {
            "labels": self.announcer.labels(alert.key),
            "annotations": self._annotations(alert),
            "startsAt": rfc3339(min(alert.started_at, now)),
            "endsAt": rfc3339(ends_at),
            "generatorURL": self.announcer.config.agent_url + "/",
        }

    def _annotations(self, alert: Alert) -> dict[str, str]:
        runbook_url = self.announcer.runbook_url(alert.key.kind)
        return {**alert.details, "summary": alert.summary, "runbook_url": runbook_url}

    def _endpoint(self) -> httpx.URL:
        try:
            base = httpx.URL(reveal_url(self._url))
            return base.copy_with(path=base.path.rstrip("/").removesuffix(_PATH) + _PATH)
        except httpx.InvalidURL:
            raise UsageError("this is not a URL; check its host and path") from None

    def _server_time(self) -> float:
        ours, its = time.time(), time.monotonic() + self._offset
        return ours if abs(ours - its) < _SKEW_SECONDS else its


def _key(notice: Notice) -> AlertKey:
    return wording.alert_of(notice).key
