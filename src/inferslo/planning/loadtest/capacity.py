"""Finds the highest load that met the objectives."""

from collections.abc import Iterator, Sequence
from itertools import takewhile

from inferslo.planning.loadtest.model import Capacity, StepResult, Throughput
from inferslo.planning.loadtest.summary import MIN_REQUESTS


def find_capacity(steps: Sequence[StepResult]) -> Capacity:
    """`steps` are in order of load. A step that is met after a lighter one was missed does not count."""
    below = list(takewhile(lambda step: step.verdict != "missed", steps))
    missed = steps[len(below)] if len(below) < len(steps) else None
    best = next((step for step in reversed(below) if step.verdict == "met"), None)
    limits = [one.name for one in missed.objectives if one.verdict == "missed"] if missed else []
    failure = f"{missed.name.capitalize()} missed {' and '.join(limits)}" if missed else ""
    if best is None and missed and not below:
        summary = f"No step can be said to meet the objectives. {failure}; try a lower load."
        return Capacity(result="none_met", summary=summary, limited_by=limits)
    if best is None:
        summary = (
            f"The highest rate is unknown: to meet the objectives, a step must finish with {MIN_REQUESTS} "
        )
        summary += f"judged requests or more; raise --duration.{f' {failure}.' if failure else ''}"
        return Capacity(result="unknown", summary=summary, limited_by=limits)
    rate = f"{format_rate(best.requests_per_second)} requests/s ({best.name})"
    if missed:
        summary = f"The highest rate that met the objectives is {rate}. {failure}."
    else:
        summary = (
            f"Every step that could be judged met the objectives, up to {rate}. The limit may be higher."
        )
    return Capacity(
        result="found" if missed else "all_met",
        summary=summary,
        step=best.name,
        throughput=Throughput(**{name: getattr(best, name) for name in Throughput.__struct_fields__}),
        limited_by=limits,
        caveats=list(_caveats(best, missed)),
    )


def format_rate(per_second: float | None) -> str:
    return "-" if per_second is None else f"{per_second:,.0f}" if per_second >= 100 else f"{per_second:.3g}"


def _caveats(best: StepResult, missed: StepResult | None) -> Iterator[str]:
    for one in best.objectives:
        if one.total < one.requests_needed:
            yield f"confirming {one.name} takes {one.requests_needed:,} requests, and it judged {one.total:,}"
    if best.queue_growing:
        yield "its queue was still growing, so the server may not sustain it"
    if invalid := best.outcomes["invalid"]:
        yield f"the server refused {invalid:,} of its requests as invalid, and they cost it nothing"
    if best.concurrency:
        yield "a concurrency sweep has no bursts, so random arrivals may allow less; confirm with --rate"
    if missed and (missed.generator.fell_behind or missed.generator.held_requests):
        yield f"the load generator may be why {missed.name} missed"
