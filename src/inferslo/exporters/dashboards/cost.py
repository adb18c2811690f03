"""Cost and advice: the degraded modes that are recommended, the money, and the tokens behind it."""

from grafana_foundation_sdk.builders import stat

from inferslo.catalogue import Spec, cost
from inferslo.catalogue.requests import REQUESTS, TOKENS
from inferslo.exporters.dashboards import advice, spend
from inferslo.exporters.dashboards.alerts import service_verdict
from inferslo.exporters.dashboards.frame import Board, Line
from inferslo.exporters.dashboards.panels import Query, graph, number
from inferslo.exporters.dashboards.queries import gauge, in_range, or_unnamed, rate, ratio, total
from inferslo.exporters.dashboards.tables import Column, table

_INPUT, _OUTPUT, _CACHED = (TOKENS[f"{kind}_tokens"] for kind in ("input", "output", "cached_input"))
_EACH, _NAME = "route, model", "{{route}} {{model}}"
_UNLOGGED = "No data: the log lacks this count"
_NO_PRICE, _NO_HARDWARE = "No request has a price", "No hardware is configured"
_USD = "currencyUSD"


def board() -> Board:
    return Board(
        "cost",
        "Cost and advice",
        "Which degraded mode is recommended and whether it is applied, what is spent, and by whom.",
        [
            [service_verdict(), advice.advice_verdict(), advice.cause(), advice.degraded_now()],
            [advice.recommendations()],
        ],
        {
            "Is advice being applied?": [advice.over_time()],
            "What does it cost?": [_money(), _costliest(), _spending()],
            "Will the spend budgets hold?": spend.lines(),
            "Who uses the tokens?": [_totals(), _ranking(), _rates()],
            "Are requests growing?": [_sizes()],
        },
        since="now-24h",
    )


def _money() -> Line:
    # Either kind may be missing, and a sum with a missing side would be missing too.
    spent = total(f"{in_range(cost.METERED)} or {in_range(cost.HARDWARE)}")
    priced = f"({total(in_range(REQUESTS))} - {total(in_range(cost.UNPRICED))} > 0)"
    return [
        number(
            "Cost",
            "In the time range: metered requests and hardware, without unpriced requests.",
            _USD,
            Query(spent),
            absent=_NO_PRICE,
        ).decimals(2),
        number(
            "Cost per 1,000 requests",
            "In the time range, over the requests that have a price. Idle hardware raises it.",
            _USD,
            Query(f"1000 * {spent} / {priced}"),
            absent=_NO_PRICE,
        ).decimals(2),
        number(
            "Spent on failures",
            "In the time range: what failed requests were metered for. Retries pay it again.",
            _USD,
            Query(total(in_range(cost.FAILED))),
            absent="No request is metered",
        ).decimals(2),
        number(
            "Unpriced requests",
            "The share whose cost is unknown, and so in no figure here. `inferslo report` says why.",
            "percentunit",
            Query(ratio(in_range(cost.UNPRICED), in_range(REQUESTS))),
            ((None, "text"), (0.01, "orange")),
        ).decimals(1),
    ]


def _costliest() -> Line:
    def summed(spec: Spec) -> str:
        return or_unnamed(total(in_range(spec), _EACH), "route", "model")

    priced = f"({summed(REQUESTS)} - {summed(cost.UNPRICED)} > 0)"
    return [
        table(
            "Metered cost by route and model",
            "In the time range, as Prometheus estimates it. `inferslo report` has exact totals, shares "
            "hardware out too, and has tenants.",
            {"route": "Route", "model": "Model"},
            [
                Column("Cost", summed(cost.METERED), _USD, 2, absent="-"),
                Column(
                    "Per 1,000 requests", f"1000 * {summed(cost.METERED)} / {priced}", _USD, 2, absent="-"
                ),
                Column("On failures", summed(cost.FAILED), _USD, 2, absent="-"),
                Column("Unpriced requests", summed(cost.UNPRICED), decimals=0),
            ],
            order=("Cost", "descending"),
        )
    ]


def _spending() -> Line:
    # Hardware that has never served a request has no count of busy seconds.
    price = gauge(cost.HARDWARE_PRICE)
    idle = f"clamp_min({price} * (1 - {rate(cost.HARDWARE_BUSY)}), 0) or {price}"
    return [
        graph(
            "Cost an hour",
            "A rise in one route with unchanged sizes below is more requests. Hardware is flat, used or not.",
            _USD,
            Query(f"3600 * {total(rate(cost.METERED), _EACH)}", _NAME),
            Query(total(price, "hardware"), "hardware {{hardware}}"),
            style="stacked",
            absent=_NO_PRICE,
        ),
        graph(
            "Idle hardware, cost an hour",
            "What is paid while no request is in flight. If it is most of the price, run `inferslo plan`.",
            _USD,
            Query(total(idle, "hardware"), "{{hardware}}"),
            absent=_NO_HARDWARE,
        ),
    ]


def _totals() -> Line:
    def used(spec: Spec, title: str, meaning: str) -> stat.Panel:
        return number(title, f"In the time range. {meaning}", "short", Query(total(in_range(spec))))

    return [
        used(_INPUT, "Input tokens", "Cached ones are included, and so are failed requests'."),
        used(_OUTPUT, "Output tokens", "Each takes far more GPU time than an input token."),
        number(
            "Input served from cache",
            "In the time range. Cached tokens are the cheapest, so put the fixed part of a prompt first.",
            "percentunit",
            Query(ratio(in_range(_CACHED), in_range(_INPUT))),
        ).decimals(0),
    ]


def _ranking() -> Line:
    def used(heading: str, spec: Spec) -> Column:
        return Column(heading, or_unnamed(total(in_range(spec), _EACH), "route", "model"))

    columns = {"Requests": REQUESTS, "Input tokens": _INPUT, "Cached": _CACHED, "Output tokens": _OUTPUT}
    return [
        table(
            "Tokens by route and model",
            "In the time range, as Prometheus estimates it; `inferslo report` has exact totals. "
            "The top row is where a cap on output or a smaller model saves most.",
            {"route": "Route", "model": "Model"},
            [used(heading, spec) for heading, spec in columns.items()],
            order=("Output tokens", "descending"),
        )
    ]


def _rates() -> Line:
    return [
        graph(
            f"{kind} tokens/s",
            "A rise with unchanged sizes below is more requests: a launch, a batch job, or retries.",
            "suffix: tok/s",
            Query(total(rate(spec), _EACH), _NAME),
            style="stacked",
            absent=_UNLOGGED,
        )
        for kind, spec in (("Input", _INPUT), ("Output", _OUTPUT))
    ]


def _sizes() -> Line:
    return [
        graph(
            "Input tokens per request",
            "A step is a changed prompt or more retrieved context. It raises TTFT as well as cost.",
            "short",
            Query(ratio(rate(_INPUT), rate(REQUESTS), _EACH), _NAME),
            absent=_UNLOGGED,
        ),
        graph(
            "Output tokens per request",
            "A step is a changed prompt, model or cap, and latency follows it. Failed requests pull it down.",
            "short",
            Query(ratio(rate(_OUTPUT), rate(REQUESTS), _EACH), _NAME),
            absent=_UNLOGGED,
        ),
        graph(
            "Cached share of input",
            "A drop means that the start of the prompt now varies, or that the cache is being evicted.",
            "percentunit",
            Query(ratio(rate(_CACHED), rate(_INPUT), _EACH), _NAME),
            calcs=("last", "min"),
            absent=_UNLOGGED,
        ).axis_soft_max(1),
    ]
