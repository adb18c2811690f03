"""The sentences of a report, whatever it is rendered as."""

import math
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime, tzinfo

from inferslo.reports.model import ObjectiveResult, Report, Result
from inferslo.slo.alerts import group_text
from inferslo.units import format_count, format_duration, format_share

MEASURE_NAMES = {
    "latency": "Latency",
    "ttft": "Time to first token",
    "tpot": "Time per output token",
    "queue_wait": "Queue wait",
}
CAUSE_NAMES = {
    "queueing": "queueing",
    "long_prompts": "long prompts",
    "slow_decode": "slow decoding",
    "memory_pressure": "memory pressure",
    "gpu_fault": "GPU fault",
    "gpu_throttled": "GPU throttled",
    "cpu_throttled": "CPU throttled",
    "cold_start": "cold start",
    "provider_errors": "provider errors",
    "hung": "hung server",
    "spend": "spend",
    "unknown": "unknown",
}
HIDDEN_NAMES = {
    "failures": "failures",
    "some_failures": "some failures",
    "slow_requests": "the slowest requests",
    "latency": "latency",
    "ttft": "time to first token",
    "queue_wait": "queue wait",
    "tokens": "token counts",
    "requests": "which lines are requests",
}
UNNAMED = "(none)"


def moment(instant: str, zone: tzinfo = UTC) -> str:
    """Shorten an RFC 3339 time to its minute."""
    return f"{datetime.fromisoformat(instant).astimezone(zone):%Y-%m-%d %H:%M}"


def period(report: Report) -> str:
    if report.at is None:
        return "no timestamps, so no windows"
    start = f"{moment(report.first_request_at)} " if report.first_request_at else ""
    if start and start.strip() > moment(report.at):
        return f"windows end at {moment(report.at)} UTC, before the first request"
    return f"{start}to {moment(report.at)} UTC"


def promise(target: float, match: Mapping[str, Sequence[str]], good: str, window: str | None) -> str:
    """Return `99.9% of requests succeed, over 30d`."""
    over = "" if window is None else f", over {window}" if window[0].isdigit() else f", each {window}"
    return f"{format_share(target, 6)} of {requests_with(match)} {good}{over}"


def requests_with(match: Mapping[str, Sequence[str]]) -> str:
    scope = " and ".join(f"{label} {' or '.join(values)}" for label, values in match.items())
    return f"requests with {scope}" if scope else "requests"


def group_name(group: Mapping[str, str]) -> str:
    return group_text(tuple((label, value or UNNAMED) for label, value in group.items()))


def attainment(share: float, target: float) -> str:
    # Rounded down, with a digit more than the target, so that a miss never reads as the target itself.
    digits = max(2, len(format_share(target, 6).partition(".")[2]))
    return format_share(math.floor(round(share * 10 ** (digits + 2), 6)) / 10 ** (digits + 2), digits)


def attained(result: Result, target: float) -> str:
    """Return `met: 99.94%`."""
    if result.attainment is None:
        return result.state.replace("_", " ")
    return f"{result.state}: {attainment(result.attainment, target)}"


def budget_left(share: float | None) -> str | None:
    return None if share is None else format_share(share, 0)


def verdict(result: Result, target: float) -> str:
    """Return `met: 99.94% against 99.9%; 41% of the budget left`."""
    if result.state == "unmeasurable":
        why = "too much is unknown to call it met" if result.total else "no source can show it failing"
        return f"unmeasurable: {why}"
    if result.attainment is None or result.budget_remaining is None:
        return "no data: no request was judged"
    if result.budget_remaining >= 0:
        budget = f"{format_share(result.budget_remaining, 0)} of the budget left"
    else:
        budget = f"budget overspent by {format_share(-result.budget_remaining, 0)}"
    pace = (
        f", gone in {format_duration(left)} at the last hour's pace"
        if (left := result.exhausted_in_seconds)
        else ""
    )
    return f"{attained(result, target)} against {format_share(target, 6)}; {budget}{pace}"


def counts(result: Result) -> str:
    return f"{result.total - result.good:,} bad of {result.total:,}"


def caveats(objective: ObjectiveResult, zone: tzinfo) -> Iterator[str]:
    """Yield what a reader must know before trusting the verdict."""
    if objective.counted_since:
        since = moment(objective.counted_since, zone)
        yield f"Added or redefined: counted without a break only since {since} {zone}."
    if total := objective.excluded.total:
        bad = total - objective.excluded.good
        yield f"Maintenance left out {format_count(total, 'request')}, {bad:,} of them bad."
    if objective.reason:
        requests = (
            format_count(objective.blind_requests, "request") if objective.blind_requests else "every request"
        )
        yield f"It could not judge {requests}: {objective.reason}."
    # Where a lone limit is skipped, the sentence above is about the same requests.
    if objective.kind == "goodput" or len(objective.unmeasured) > 1 or not objective.reason:
        for measure, rows in objective.unmeasured.items():
            yield f"The {measure} limit was skipped on {format_count(rows, 'request')} without the measure."
