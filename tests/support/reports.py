"""Made-up reports with every part filled, for testing how they are drawn."""

import math

from msgspec.structs import replace

from inferslo.records import Outcome
from inferslo.reports import model
from inferslo.reports.cost import Cost, Machine, Share, Unpriced
from inferslo.reports.spend import SpendGroup, SpendResult
from inferslo.units import DAY, HOUR, rfc3339
from tests.support.traffic import NOON

HOSTILE = [
    "<script>document.title='taken'</script>",
    '"><img src=//example.invalid/x onerror=alert(1)>',
    "=cmd()",
    "a|b\\|c `d` ``e",
    "[x](https://example.invalid) www.example.invalid a@example.invalid",
    "@octocat #12 :smile: $x$ **b** _i_ ~~s~~ &amp;",
    "[red]\x1b[2J\u202e\n# heading",
]
START = NOON - 30 * DAY


def traffic(requests=10_000, failed=6):
    spread = model.Percentiles(1.2, 2.4, 4.1)
    return {
        "requests": requests,
        "outcomes": {outcome.word: 0 for outcome in Outcome} | {"ok": requests - failed, "timeout": failed},
        "tokens": model.Tokens(requests * 1500, requests * 300, None),
        "latency_seconds": spread,
        "ttft_seconds": model.Percentiles(0.2, 0.6, 0.9),
        "tpot_seconds": model.Percentiles(),
        "queue_wait_seconds": model.Percentiles(),
    }


def result(bad=6, total=10_000, target=0.999):
    left = 1 - bad / ((1 - target) * total)
    return {
        "state": "met" if left >= 0 else "missed",
        "good": total - bad,
        "total": total,
        "attainment": 1 - bad / total,
        "budget_remaining": left,
        "exhausted_in_seconds": None,
        "excluded": model.Excluded(90, 100),
    }


def steps(p95s, seconds=6 * HOUR):
    """Return steps that end at NOON. None is one without a request."""
    start = NOON - len(p95s) * seconds
    return [
        model.Step(
            start=rfc3339(start + number * seconds),
            end=rfc3339(start + (number + 1) * seconds),
            requests=0 if p95 is None else 80,
            failed=0,
            latency_seconds=model.Percentiles(p95 and p95 / 2, p95, p95),
            ttft_seconds=model.Percentiles(),
            cost_usd=p95 and 10.0,
        )
        for number, p95 in enumerate(p95s)
    ]


def full_report(names=("/chat", "/search"), timezone="Europe/Berlin", **changes):
    """Return a report that has these names wherever a log's own words can appear."""
    period = model.Period(name="the last 30 days", start=rfc3339(START), end=rfc3339(NOON), timezone=timezone)
    rates = {"usd_per_million_tokens": 0.67, "usd_per_thousand_requests": 1.2}
    costs = {"usd": 1204.5, "unpriced_requests": 7, "usd_per_thousand_good_requests": 1.25, **rates}
    shares = [Share(name=name, requests=10, tokens=100, **costs) for name in names]
    spent = {"state": "at_risk", "spent": 812.0, "budget_remaining": 0.188, "forecast": 1140.0}
    spent |= {"exhausted_at": rfc3339(NOON + 3 * DAY), "uncounted_requests": 7}
    began, ended = rfc3339(NOON - 9 * DAY), rfc3339(NOON - 9 * DAY + 3 * HOUR)
    report = model.Report(
        **traffic(),
        service=names[0],
        at=rfc3339(NOON),
        first_request_at=rfc3339(START),
        rejected_lines=3,
        degraded_requests=120,
        cost=Cost(
            **costs,
            failed_usd=12.0,
            idle_usd=300.0,
            energy_joules=7.2e6,
            joules_per_token=0.4,
            by_route=shares,
            by_model=shares,
            by_tenant=shares,
            hardware=[Machine(name=names[0], usd_per_hour=0.8, hours=720, usd=576, idle_usd=300)],
            unpriced=[Unpriced(provider=name, model=name, requests=7, why="add a price") for name in names],
        ),
        objectives=[
            model.ObjectiveResult(
                **result(),
                name="availability",
                kind="availability",
                target=0.999,
                promise="succeed",
                match={"route": [names[0]]},
                window="30d",
                window_start=rfc3339(START),
                first_request_at=rfc3339(START),
                counted_since=None,
                unmeasured={},
                limits_seconds={"latency": 3},
                groups=[model.GroupResult(**result(), group={"model": name}) for name in names],
                burn_down=[
                    model.BudgetPoint(
                        at=rfc3339(START + n * DAY), good=n, total=n, budget_remaining=1 - n / 50
                    )
                    for n in range(31)
                ],
            )
        ],
        routes=[model.Route(**traffic(), route=name, model=name) for name in names],
        spend=[
            SpendResult(
                **spent,
                name="monthly",
                unit="usd",
                limit=1000,
                period="month",
                period_start=rfc3339(START),
                period_end=rfc3339(NOON + 9 * DAY),
                match={},
                groups=[SpendGroup(**spent, group={"tenant": name}) for name in names[1:]],
            )
        ],
        period=period,
        steps=steps([2 + math.sin(number / 3) / 2 for number in range(120)]),
        incidents=[
            model.Incident(
                kind="burn",
                severity="page",
                objective="availability",
                group={"model": name},
                started_at=began,
                ended_at=ended,
                summary="4 of 30 requests failed",
                cause="provider_errors",
                diagnosis=f"{name} carries the failures.",
                bad_requests=4,
                budget_spent=0.4,
            )
            for name in names
        ],
        degraded=model.Degraded(
            served_seconds=600,
            advised_seconds=720,
            modes=[
                model.Mode(action="fail_over", cause="hung", title=name, started_at=began, ended_at=ended)
                for name in names
            ],
        ),
        completeness=model.Completeness(
            lines_read=0.9997,
            period_covered=0.99,
            gaps=[model.Gap(start=began, end=ended)],
            undated_requests=0,
            folded_requests=0,
        ),
        previous=model.Previous(
            **traffic(8_000, 20),
            period=replace(period, start=rfc3339(START - 30 * DAY), end=rfc3339(START)),
            cost_usd=1000.0,
            objectives=[model.EarlierObjective(**result(20, 8_000), name="availability")],
            incidents=3,
        ),
    )
    return replace(report, **changes)
