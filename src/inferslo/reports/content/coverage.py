"""How much of its windows a report's data covers."""

from collections import defaultdict
from collections.abc import Iterator

from inferslo.reports.content.blocks import Note
from inferslo.reports.content.times import Times, epoch
from inferslo.reports.model import Report
from inferslo.units import MINUTE, format_duration, format_share

_MIN_FULL_COVERAGE = 0.99


def partial_period(report: Report) -> str | None:
    """Return for how long there is data, if that is only a part of the period."""
    known, period = report.completeness, report.period
    if not (known and period and known.covered) or (known.period_covered or 0) >= _MIN_FULL_COVERAGE:
        return None
    seconds = epoch(known.covered.end) - epoch(known.covered.start)
    whole = epoch(period.end) - epoch(period.start)
    return format_duration(seconds) if seconds < _MIN_FULL_COVERAGE * whole else None


def coverage(report: Report) -> Iterator[Note]:
    """Yield one note for each set of objectives that cover the same part of their windows."""
    if not (report.at and report.completeness and report.completeness.covered):
        return
    alike: dict[tuple[str, float], list[str]] = defaultdict(list)
    for one in report.objectives:
        if (
            one.window_start
            and one.window_covered is not None
            and 0 < one.window_covered < _MIN_FULL_COVERAGE
        ):
            alike[one.window_start, one.window_covered].append(one.name)
    # Whoever reports on a whole log knows how long it is.
    expected = report.completeness.source_gaps is None and not partial_period(report)
    for (start, share), names in alike.items():
        whole = epoch(report.at) - epoch(start)
        what = "period" if report.period and report.period.chosen else "window"
        whose = f"the {what}" if len(names) == len(report.objectives) else f"the {what} of {', '.join(names)}"
        seconds = max(round(share * whole / MINUTE), 1) * MINUTE
        amount = f"{format_duration(seconds)} of {format_duration(whole)}"
        text = f"The data covers {format_share(share, 1)} of {whose}: {amount}."
        yield Note(text, "quiet" if expected else "warn")
    if since := report.completeness.retained_from:
        yield Note(
            f"Prometheus holds nothing before {Times(report).full(since)}, though the agents are older.",
            "warn",
        )
