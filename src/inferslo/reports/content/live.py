"""What is firing and advised now, for the agent's own page."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from inferslo import runbooks
from inferslo.advice.advice import Advice
from inferslo.reports import wording
from inferslo.reports.content.blocks import Block, Card, Link, Note, Section
from inferslo.reports.content.times import Times
from inferslo.reports.model import Report
from inferslo.slo.alerts import Alert, group_text
from inferslo.units import format_count, format_duration, rfc3339

_MAX_CARDS = 20
_LAST_HOUR = Link("Routes in the last hour", "?period=1h#routes-and-models")
_ACTIONS = {
    "cap_output_tokens": "Cap the length of replies",
    "smaller_model": "Use a smaller model",
    "disable_streaming": "Stop streaming",
    "queue_noncritical": "Hold back what can wait",
    "isolate_long_prompts": "Send long prompts elsewhere",
    "limit_concurrency": "Limit concurrency",
    "fail_over": "Fail over",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Live:
    now: float
    alerts: Sequence[Alert] = ()
    advice: Sequence[Advice] = ()
    overrides: Sequence[Mapping[str, Any]] = ()
    last_request_at: float | None = None
    behind: bool = False
    """Whether a backlog is being read."""
    runbook_url: Callable[[str], str] = "runbooks/{}".format
    query: Mapping[str, str] = field(default_factory=dict)
    """Which time was asked for, as it was written."""
    problem: str | None = None
    """Why that cannot be shown."""


def present(live: Live, times: Times) -> list[Section]:
    alerts = _pages_first(live)
    firing: list[Block] = [_alert(alert, live, times) for alert in alerts[:_MAX_CARDS]]
    if len(alerts) > _MAX_CARDS:
        firing.append(Note(f"And {len(alerts) - _MAX_CARDS:,} more: /v1/alerts has them all.", "quiet"))
    if live.behind:
        firing.append(Note("The agent is reading a backlog, so figures and alerts may lag.", "warn"))
    urgent_first = sorted(live.advice, key=lambda advice: advice.cause == "spend")
    advised: list[Block] = [
        *(_advice(one, live, times, alerts) for one in urgent_first),
        *_overrides(live, times),
    ]
    found = [Section("Alerts", firing), Section("Advice", advised)]
    return [section for section in found if section.blocks]


def _pages_first(live: Live) -> list[Alert]:
    # The alert that announces advice would repeat the advice's own card.
    alerts = (alert for alert in live.alerts if alert.key.kind != "advice")
    return sorted(alerts, key=lambda alert: (alert.key.severity != "page", alert.started_at))


def _firing(alerts: Sequence[Alert]) -> str:
    pages = sum(alert.key.severity == "page" for alert in alerts)
    counts = {"page": pages, "ticket": len(alerts) - pages}
    open_now = " and ".join(format_count(count, noun) for noun, count in counts.items() if count)
    return f"{open_now} firing now"


def state(live: Live, report: Report) -> Note:
    """Return the one thing to know, for the top of the page and the browser's tab."""
    if alerts := _pages_first(live):
        return Note(_firing(alerts), "bad" if alerts[0].key.severity == "page" else "warn")
    if any(advice.action for advice in live.advice):
        return Note("Degraded mode advised", "warn")
    if live.last_request_at is None:
        return Note("Waiting for the first request", "quiet")
    if blind := [one.name for one in report.objectives if one.state == "unmeasurable" and not live.query]:
        which = f"{blind[0]} is" if len(blind) == 1 else f"{len(blind)} objectives are"
        return Note(f"No alert is firing, but {which} unmeasurable", "warn")
    return Note("No alert is firing", "good")


def freshness(live: Live, times: Times) -> str:
    last = "" if live.last_request_at is None else f"; last request {_ago(live.last_request_at, live)}"
    return f"as of {times.brief(rfc3339(live.now))} {times.zone.key}{last}"


def _alert(alert: Alert, live: Live, times: Times) -> Card:
    key, details = alert.key, alert.details
    facts = {
        "Cause": details.get("diagnosis"),
        "Examples": details.get("example_requests"),
        "First action": None if "diagnosis" in details else _first_action(key.kind),
    }
    return Card(
        f"{key.severity.capitalize()}: {key.subject}",
        alert.summary,
        "bad" if key.severity == "page" else "warn",
        [_since(alert.started_at, live, times)],
        [(label, text) for label, text in facts.items() if text],
        links=[Link("Runbook", live.runbook_url(key.kind)), *([_LAST_HOUR] if key.kind == "burn" else [])],
    )


def _first_action(kind: str) -> str | None:
    action = runbooks.first_action(kind).replace("`", "") if kind in runbooks.kinds() else ""
    return None if "status page" in action else action


def _advice(advice: Advice, live: Live, times: Times, alerts: Sequence[Alert]) -> Card:
    reason = advice.reason
    for alert in alerts[:_MAX_CARDS]:
        reason = reason.removeprefix(alert.details.get("diagnosis", "")).strip()
    facts = {
        "Expected": advice.estimate and advice.estimate.summary,
        "Cause": None if advice.forced else wording.CAUSE_NAMES[advice.cause],
        "Why": reason,
        "How long": advice.exit_condition,
    }
    scope = f" for {group_text(advice.scope)}" if advice.scope else ""
    return Card(
        _ACTIONS[advice.action] if advice.action else "Nothing to switch on",
        advice.title if advice.action else f"No allowed action would help{scope}",
        "",
        [_since(advice.started_at, live, times)],
        [(label, text) for label, text in facts.items() if text],
        links=[Link("Runbook", live.runbook_url("advice"))] if advice.action else [],
    )


def _overrides(live: Live, times: Times) -> Iterator[Note]:
    for override in live.overrides:
        if override["kind"] == "veto":
            subject = override["action"] or "every action"
            yield Note(f"An operator has vetoed {subject} until {times.brief(override['until'])}.", "warn")


def _since(started_at: float, live: Live, times: Times) -> Note:
    return Note(f"Began {times.brief(rfc3339(started_at))}, {_ago(started_at, live)}", "quiet")


def _ago(timestamp: float, live: Live) -> str:
    seconds = round(live.now - timestamp)
    return f"{format_duration(seconds)} ago" if seconds > 0 else "just now"
