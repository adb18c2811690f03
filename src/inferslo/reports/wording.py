"""The sentences of a report, whatever it is rendered as."""

import math
from collections.abc import Iterator, Mapping, Sequence

from inferslo.reports.model import ObjectiveResult, Report, Result
from inferslo.units import format_count, format_duration, format_share

MEASURE_NAMES = {
    "latency": "Latency",
    "ttft": "Time to first token",
    "tpot": "Time per output token",
    "queue_wait": "Queue wait",
}


def moment(instant: str) -> str:
    """Shorten an RFC 3339 time in UTC to its minute."""
    return instant[:16].replace("T", " ")


def period(report: Report) -> str:
    if report.at is None:
        return "no timestamps, so no windows"
    start = f"{moment(report.first_request_at)} " if report.first_request_at else ""
    if start and start.strip() > moment(report.at):
        return f"windows end at {moment(report.at)} UTC, before the first request"
    return f"{start}to {moment(report.at)} UTC"


def promise(target: float, match: Mapping[str, Sequence[str]], good: str, window: str | None) -> str:
    """Return `99.9% of requests succeed, over 30d`."""
    scope = " and ".join(f"{label} {' or '.join(values)}" for label, values in match.items())
    requests = f"requests with {scope}" if scope else "requests"
    over = "" if window is None else f", over {window}" if window[0].isdigit() else f", each {window}"
    return f"{format_share(target, 6)} of {requests} {good}{over}"


def verdict(result: Result, target: float) -> str:
    """Return `met: 99.94% against 99.9%; 41% of the budget left`."""
    if result.attainment is None or result.budget_remaining is None:
        return "no data: no request was judged"
    # Rounded down, with a digit more than the target, so that a miss never reads as the target itself.
    digits = max(2, len(format_share(target, 6).partition(".")[2]))
    shown = format_share(
        math.floor(round(result.attainment * 10 ** (digits + 2), 6)) / 10 ** (digits + 2), digits
    )
    if result.budget_remaining >= 0:
        budget = f"{format_share(result.budget_remaining, 0)} of the budget left"
    else:
        budget = f"budget overspent by {format_share(-result.budget_remaining, 0)}"
    pace = (
        f", gone in {format_duration(left)} at the last hour's pace"
        if (left := result.exhausted_in_seconds)
        else ""
    )
    return f"{result.state}: {shown} against {format_share(target, 6)}; {budget}{pace}"


def counts(result: Result) -> str:
    return f"{result.total - result.good:,} bad of {result.total:,}"


def caveats(objective: ObjectiveResult) -> Iterator[str]:
    """Yield what a reader must know before trusting the verdict."""
    if objective.counted_since:
        yield f"Added or redefined: counted without a break only since {moment(objective.counted_since)} UTC."
    if total := objective.excluded.total:
        bad = total - objective.excluded.good
        yield f"Maintenance left out {format_count(total, 'request')}, {bad:,} of them bad."
    for measure, requests in objective.unmeasured.items():
        yield f"The {measure} limit was skipped on {format_count(requests, 'request')} without the measure."
