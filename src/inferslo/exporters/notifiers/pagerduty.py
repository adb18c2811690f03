"""PagerDuty, through the Events API v2."""

from collections.abc import Iterator, Sequence

import httpx

from inferslo.exporters.notifiers import wording
from inferslo.exporters.notifiers.receiver import Pace, Receiver
from inferslo.ledger.outbox import Notice
from inferslo.slo.alerts import group_text
from inferslo.units import printable, rfc3339

DEFAULT_URL = "https://events.pagerduty.com/v2/enqueue"

_SEVERITIES = {"page": "critical", "ticket": "warning"}
_MAX_SUMMARY_BYTES, _MAX_FIELD_BYTES = 1024, 255


class PagerDuty(Receiver):
    PACE = Pace(gap_seconds=0.6)  # 100 a minute, where a key is allowed about 120.
    ADVICE = "check that routing_key is an Events API v2 integration key, and that url fits its region"

    def destination(self) -> Sequence[str]:
        return [self.secret("routing_key"), self.url(DEFAULT_URL)]

    def batch(self, due: Sequence[Notice]) -> Sequence[Notice]:
        """Take an alert's episodes together, so that one that flapped during an outage pages once."""
        return [notice for notice in due if notice.alert_id == due[0].alert_id]

    def requests(self, notices: Sequence[Notice]) -> Iterator[httpx.Request]:
        latest = notices[-1]
        if any(notice.announced for notice in notices):
            yield self._event("resolve", latest)
        if not latest.announced:
            yield self._trigger(latest, sum(map(wording.is_missed, notices[:-1])))
            if wording.is_missed(latest):
                yield self._event("resolve", latest)

    def trial(self, notice: Notice) -> Iterator[httpx.Request]:
        yield self._trigger(notice, 0)
        yield self._event("resolve", notice)

    def _trigger(self, notice: Notice, missed: int) -> httpx.Request:
        alert, announcer = wording.alert_of(notice), self.announcer
        key, links = alert.key, wording.links(announcer, alert.key.kind)
        names = {
            "source": announcer.instance,
            "component": announcer.config.service,
            "group": " ".join(filter(None, (key.objective, group_text(key.group)))),
            "class": key.kind,
        }
        payload = {
            "summary": wording.clip(wording.headline(notice, announcer), _MAX_SUMMARY_BYTES),
            "severity": _SEVERITIES[key.severity] if alert.ended_at is None else "info",
            "timestamp": rfc3339(alert.started_at),
            **{
                name: wording.clip(printable(value), _MAX_FIELD_BYTES)
                for name, value in names.items()
                if value
            },
            "custom_details": {
                **wording.details(alert),
                **announcer.labels(key),
                **({"earlier_undelivered_episodes": missed} if missed else {}),
            },
        }
        return self._event(
            "trigger",
            notice,
            payload=payload,
            client="inferslo",
            client_url=links["Status"],
            links=[{"href": url, "text": text} for text, url in links.items()],
        )

    def _event(self, action: str, notice: Notice, **more: object) -> httpx.Request:
        body = {
            "routing_key": self.secret("routing_key"),
            "event_action": action,
            "dedup_key": f"inferslo-{notice.alert_id}",
        }
        return httpx.Request("POST", self.url(DEFAULT_URL), json={**body, **more})
