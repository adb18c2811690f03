"""Cost and advice: the degraded modes that are recommended, and the tokens that cost follows from."""

from grafana_foundation_sdk.builders import stat

from inferslo.catalogue import Spec
from inferslo.catalogue.requests import REQUESTS, TOKENS
from inferslo.exporters.dashboards import advice
from inferslo.exporters.dashboards.alerts import service_verdict
from inferslo.exporters.dashboards.frame import Board, Line
from inferslo.exporters.dashboards.panels import Query, graph, number
from inferslo.exporters.dashboards.queries import in_range, or_unnamed, rate, ratio, total
from inferslo.exporters.dashboards.tables import Column, table

_INPUT, _OUTPUT, _CACHED = (TOKENS[f"{kind}_tokens"] for kind in ("input", "output", "cached_input"))
_EACH, _NAME = "route, model", "{{route}} {{model}}"
_UNLOGGED = "No data: the log lacks this count"


def board() -> Board:
    return Board(
        "cost",
        "Cost and advice",
        "Which degraded mode is recommended and whether it is applied, and who uses how many tokens.",
        [
            [service_verdict(), advice.advice_verdict(), advice.cause(), advice.degraded_now()],
            [advice.recommendations()],
        ],
        {
            "Is advice being applied?": [advice.over_time()],
            "Who uses the tokens?": [_totals(), _ranking(), _rates()],
            "Are requests growing?": [_sizes()],
        },
        since="now-24h",
    )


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
