"""How much traffic to plan for, and how far what was seen can be trusted to show it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from inferslo.config.plan import PlanSection
from inferslo.errors import UsageError
from inferslo.planning.inputs.catalogue import Catalogue
from inferslo.planning.inputs.observed import Observed, Pace
from inferslo.planning.placement.planner import Notes
from inferslo.planning.placement.scenario import Origin, Route, mean_sizes, rounded
from inferslo.units import DAY, HOUR, MINUTE, format_amount, format_count, format_duration, rfc3339

MIN_REQUESTS = 30
MIN_SECONDS = 15 * MINUTE
_WEEK_SECONDS = 6.5 * DAY
_RATE_HINT = "state --rate or --tokens-per-day"


@dataclass(frozen=True, slots=True)
class Load:
    routes: list[Route]
    known: bool
    hours_per_day: float
    burst_factor: float


def load_of(
    stated: PlanSection,
    seen: Observed | None,
    shared: Sequence[Route],
    apart: Sequence[Route],
    catalogue: Catalogue,
    notes: Notes,
) -> Load:
    pace, doubt = _trusted(stated, seen)
    batch = all(route.batch for route in (*shared, *apart))
    # How soon a job was done is no deadline, and machines that are always on have the whole day for it.
    unhurried = batch and stated.always_on is not False and stated.rate is None and not apart
    seen_hours = pace.hours_per_day if pace and not unhurried else None
    hours = stated.hours_per_day or seen_hours or 24
    rate, origin = _rate(stated, pace, shared or apart, hours)
    known = rate is not None or not shared
    routes = [*(replace(route, rate=route.rate * (rate or 1)) for route in shared), *apart]
    total = rounded(sum(route.rate for route in routes), 7)
    if not known and stated.tokens_per_day is None:
        notes.cannot_conclude.append(f"The volume is unknown: {doubt}.")
    measured = pace if origin == "measured" and shared else None
    if measured and seen:
        _note_extrapolation(stated, measured, notes)
        if batch and measured.hours_per_day is None:
            _note_single_run(seen.requests, shared, notes)
    source = seen and measured and f"{format_count(seen.requests, 'request')}, {_period(measured)}"
    notes.figure("rate", total if known else None, "measured" if measured else "stated", source or None)
    notes.figure(
        "hours_per_day", hours, "stated" if stated.hours_per_day else "measured" if seen_hours else "assumed"
    )
    if batch:
        return Load(routes, known, hours, 1.0)
    return Load(routes, known, hours, _burst(stated, pace, total if known else None, catalogue, notes))


def _trusted(stated: PlanSection, seen: Observed | None) -> tuple[Pace | None, str]:
    """Return the pace that was seen if a plan can rest on it, and otherwise why not."""
    if seen is None:
        return None, _RATE_HINT
    if seen.requests < MIN_REQUESTS:
        return (
            None,
            f"it takes {MIN_REQUESTS} requests, and the traffic has {seen.requests}; {_RATE_HINT}",
        )
    if seen.pace is None:
        return None, f"no request has a time; map one with --field ts=NAME, or {_RATE_HINT}"
    span = format_duration(seen.pace.seconds)
    if seen.pace.seconds < MINUTE:
        return None, f"{span} of traffic says nothing about a day; {_RATE_HINT}"
    if seen.pace.seconds < MIN_SECONDS and stated.hours_per_day is None:
        typical = f"if its {seen.pace.rate:.3g} requests/s are typical, state --hours-per-day"
        return None, f"{span} of traffic says too little about a day; {typical}; otherwise {_RATE_HINT}"
    return seen.pace, ""


def _rate(
    stated: PlanSection, pace: Pace | None, routes: Sequence[Route], hours: float
) -> tuple[float | None, Origin]:
    if stated.tokens_per_day is not None:
        read, written = mean_sizes([(route, route.rate) for route in routes])
        size = None if read is None or written is None else read + written
        return (stated.tokens_per_day / size / (hours * HOUR) if size else None), "stated"
    if stated.rate is not None or pace is None:
        return stated.rate, "stated"
    # Whole days show the day's volume, which stated hours can only spread differently.
    return rounded(pace.rate * (pace.hours_per_day or hours) / hours), "measured"


def _burst(
    stated: PlanSection, pace: Pace | None, rate: float | None, catalogue: Catalogue, notes: Notes
) -> float:
    if stated.burst is not None and rate is not None:
        if stated.burst < rate:
            raise UsageError(
                f"the burst of {stated.burst:g} requests/s is under the sustained {rate:g}; raise it"
            )
        notes.figure("burst", stated.burst, "stated")
        return stated.burst / rate
    factor = max(pace.burst / rounded(pace.rate), 1) if pace else catalogue.burst_factor
    burst = rate and max(rounded(rate * factor), rate)
    note = f"{factor:.3g} times the rate" + (", as in the busiest 1% of minutes" if pace else "")
    notes.figure("burst", burst, "measured" if pace else "assumed", note)
    return burst / rate if burst and rate else factor


def _note_extrapolation(stated: PlanSection, pace: Pace, notes: Notes) -> None:
    span = format_duration(pace.seconds)
    if pace.hours_per_day is None:
        hours = f"{stated.hours_per_day or 24:g} hours of every day"
        fix = "" if stated.hours_per_day else "; if it is not, state --hours-per-day or --rate"
        notes.caveats.append(f"Only {span} of traffic was seen. It is taken as steady for {hours}{fix}.")
    elif pace.seconds < _WEEK_SECONDS:
        notes.caveats.append(
            f"Only {span} of traffic was seen. The rest of the week is taken to be the same."
        )
    if pace.strays:
        notes.caveats.append(f"Left out as days apart from the rest: {format_count(pace.strays, 'request')}.")


def _note_single_run(requests: int, routes: Sequence[Route], notes: Notes) -> None:
    read, written = mean_sizes([(route, route.rate) for route in routes])
    if read is not None and written is not None:
        tokens = format_amount(requests * (read + written))
        notes.caveats.append(f"If that was the day's whole job, state --tokens-per-day {tokens}.")


def _period(pace: Pace) -> str:
    start, end = (rfc3339(at)[:16].replace("T", " ") for at in (pace.first_at, pace.last_at))
    return f"{start} to {end} UTC"
