"""What messages say, whichever service carries them."""

import hashlib
from dataclasses import astuple

from inferslo.cost.spend.budget import is_threshold
from inferslo.exporters.announcement import Announcer
from inferslo.ledger.outbox import Notice
from inferslo.slo.alerts import Alert, AlertKey
from inferslo.units import format_duration, printable

TEST = "test"
"""The kind of the alert that `inferslo check --notify` makes up."""


def digest(*parts: object) -> str:
    """Return 32 hex digits that stand for these values."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def alert_id(announcer: Announcer, key: AlertKey) -> str:
    """Return what identifies an alert across episodes and restarts, and apart from other agents'."""
    return digest(announcer.config.service, announcer.instance, *astuple(key))


def alert_of(notice: Notice) -> Alert:
    assert notice.alert is not None, "only Sentry is sent events"
    return notice.alert


def is_missed(notice: Notice) -> bool:
    """Whether an episode ended before the receiver could be told that it had begun."""
    return notice.alert is not None and notice.alert.ended_at is not None and not notice.announced


def state(notice: Notice) -> str:
    """Return the word that opens a message, such as PAGE or TICKET."""
    alert = alert_of(notice)
    if alert.key.kind == TEST:
        return "TEST"
    if alert.ended_at is None:
        return alert.key.severity.upper()
    if is_threshold(alert.key):  # What was spent stays spent.
        return "CLOSED"
    return "RESOLVED" if notice.announced else "ALREADY OVER"


def story(notice: Notice) -> str:
    """Return one line that says what is wrong, or that it no longer is."""
    alert = alert_of(notice)
    if alert.ended_at is None:
        return printable(alert.summary)
    ending = f"ended after {format_duration(alert.ended_at - alert.started_at)}"
    late = "" if notice.announced else ", before it could be delivered"
    key = alert.key
    return printable(f"The {key.severity} for {key.subject} {ending}{late}. Last seen: {alert.summary}")


def headline(notice: Notice, announcer: Announcer) -> str:
    return f"[{state(notice)}] {printable(announcer.config.service)}: {story(notice)}"


def links(announcer: Announcer, kind: str | None = None) -> dict[str, str]:
    runbook = {} if kind in (None, TEST) else {"Runbook": announcer.runbook_url(str(kind))}
    return {**runbook, "Status": announcer.config.agent_url + "/"}


def clip(text: str, most: int) -> str:
    """Cut text to `most` bytes of UTF-8, which fits however a service counts characters."""
    encoded = text.encode(errors="replace")
    return encoded.decode() if len(encoded) <= most else encoded[: most - 3].decode(errors="ignore") + "…"


def details(alert: Alert) -> dict[str, str]:
    """Return the alert's details, cut so that they cannot make a message too large."""
    return {clip(name, 100): clip(value, 1000) for name, value in list(alert.details.items())[:40]}
