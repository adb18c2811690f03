"""Reads traffic out of a ledger, whether the agent's or one filled from logs."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from inferslo.ledger import families
from inferslo.ledger.budgets import UNDATED
from inferslo.ledger.store import Ledger
from inferslo.ledger.sums import ALL_TIME, DAYS
from inferslo.records import Floats, Ints, Outcome
from inferslo.reports.telemetry import Gpu, telemetry_of
from inferslo.slo.breakdown import SUMS, Breakdown
from inferslo.slo.grouping import sum_by
from inferslo.slo.windows import Span
from inferslo.units import MINUTE

_WINDOW_MINUTES = 30 * DAYS
_STRAY_GAP_MINUTES = 2 * DAYS
_STRAY_SHARE = 0.01
_BURST_PERCENTILE = 99
_NO_OUTPUT_TOKENS = re.compile("embed|rerank", re.IGNORECASE)
_INVALID = (("outcome", Outcome.INVALID.word),)


@dataclass(frozen=True, slots=True)
class Scope:
    """The traffic of one route and model. Invalid requests are left out, since they cost nothing to serve."""

    route: str
    model: str
    requests: int
    means: Mapping[str, float]
    """For each of the breakdown's SUMS that these requests state, its mean."""


@dataclass(frozen=True, slots=True)
class Pace:
    first_at: float
    last_at: float
    hours_per_day: int | None
    """How many of the day's hours had traffic. It takes a day to tell."""
    rate: float
    """During those hours."""
    burst: float
    strays: int
    """Requests that lay days apart from the rest, and were left out."""

    @property
    def seconds(self) -> float:
        return self.last_at - self.first_at


@dataclass(frozen=True, slots=True)
class Observed:
    requests: int
    scopes: list[Scope]
    stating: Mapping[str, float]
    """The share of requests that state each of SUMS."""
    pace: Pace | None
    p95_seconds: float | None
    gpus: list[Gpu]


def observe(ledger: Ledger, first_at: float | None = None, last_at: float | None = None) -> Observed:
    """Look at the last 30 days that had traffic. Logs can give their ends more exactly than by the minute."""
    minutes, counts, strays = _minutes(ledger)
    dated = Span(int(minutes[0]), int(minutes[-1]) + 1) if len(minutes) else None
    spans = [UNDATED, dated] if dated else [UNDATED]
    breakdown = Breakdown.total([ledger.breakdowns.over(span) for span in spans])
    amounts = ledger.sums.over(families.AMOUNTS, spans)
    stated = {name: amounts[key].requests for name in SUMS if (key := (("amount", name),)) in amounts}
    scopes = sorted(_scopes(ledger, breakdown, stated), key=lambda one: (-one.requests, one.route, one.model))
    requests = sum(scope.requests for scope in scopes)
    silent = sum(scope.requests for scope in scopes if scope.means.get("output_tokens") == 0)
    stated["output_tokens"] = stated.get("output_tokens", 0) + silent
    outcomes = ledger.sums.over(families.OUTCOMES, [UNDATED])
    undated = sum(sums.requests for key, sums in outcomes.items() if key != _INVALID)
    latency = breakdown.overall().percentiles("latency")
    telemetry = telemetry_of(ledger.samples.over(dated or ALL_TIME))
    return Observed(
        requests=requests,
        scopes=scopes,
        stating={name: min(count / max(requests, 1), 1) for name, count in stated.items()},
        pace=_pace(minutes, counts * (1 + undated / counts.sum()), strays, first_at, last_at)
        if dated
        else None,
        p95_seconds=latency[1] if latency else None,
        gpus=telemetry.gpus if telemetry else [],
    )


def _minutes(ledger: Ledger) -> tuple[Ints, Floats, int]:
    """Return the minutes that had requests, their counts, and how many stray timestamps were left out."""
    rows = ledger.sums.rows(families.OUTCOMES, Span(UNDATED.stop, ALL_TIME.stop))
    valid = np.array([key != _INVALID for key in rows.keys], dtype=np.bool_)[rows.key]
    minutes, _, (counts,) = sum_by(rows.minute[valid], rows.requests[valid])
    if not len(minutes):
        return minutes, counts, 0
    # One line with a wrong date would otherwise spread an hour's traffic over weeks.
    stretch = np.cumsum(np.diff(minutes, prepend=minutes[0]) > _STRAY_GAP_MINUTES)
    sizes = np.bincount(stretch, counts)
    solid = np.flatnonzero(sizes >= _STRAY_SHARE * sizes.max())
    inside = (stretch >= solid[0]) & (stretch <= solid[-1])
    kept = inside & (minutes > minutes[inside][-1] - _WINDOW_MINUTES)
    return minutes[kept], counts[kept], int(counts[~inside].sum())


def _pace(minutes: Ints, counts: Floats, strays: int, first_at: float | None, last_at: float | None) -> Pace:
    first, last = int(minutes[0]), int(minutes[-1])
    start = first_at if first_at and first_at // MINUTE == first else first * MINUTE
    end = last_at if last_at and last_at // MINUTE == last else (last + 1) * MINUTE
    hours, seconds = None, max(end - start, 1.0)
    if last - first >= DAYS - 60:
        # By the hour of the day, so that nights count the same whether or not the log ends on one.
        active = np.unique(minutes % DAYS // 60)
        whole_hours = np.arange(first // 60, last // 60 + 1)
        hours = len(active)
        seconds = seconds if hours == 24 else float(np.isin(whole_hours % 24, active).sum()) * 60 * MINUTE
    rate = float(counts.sum()) / seconds
    busiest = float(np.percentile(counts, _BURST_PERCENTILE, method="higher")) / MINUTE
    return Pace(start, end, hours, rate, max(busiest, rate), strays)


def _scopes(ledger: Ledger, breakdown: Breakdown, stated: Mapping[str, int]) -> Iterator[Scope]:
    known = ledger.series.find(families.SCOPES)
    found = []
    for number, cells in breakdown.renumbered(ledger.series.merged(families.SCOPES)).scopes():
        outcomes = cells.outcomes()
        if known and (requests := sum(outcomes.values()) - outcomes[Outcome.INVALID]):
            sums = {name: total for name in SUMS if (total := cells.sum(name)) is not None}
            found.append((dict(known.labels[number]), requests, sums))
    # The ledger knows how many requests stated an amount overall, but not by route.
    among = {name: sum(requests for _, requests, sums in found if name in sums) for name in SUMS}
    shares = {name: min(stated.get(name, count) / count, 1) for name, count in among.items() if count}
    shares["cached_input_tokens"] = shares.get("input_tokens", 1)  # Servers leave it out when it is zero.
    for labels, requests, sums in found:
        means = {name: total / (requests * shares[name]) for name, total in sums.items()}
        if "input_tokens" in means and _NO_OUTPUT_TOKENS.search(f"{labels['route']} {labels['model']}"):
            # Such a log has no output count, and the other routes' replies must not stand in for one.
            means.setdefault("output_tokens", 0.0)
        yield Scope(labels["route"], labels["model"], requests, means)
