"""Inference: whether requests fail or are slow, and in which part of their way."""

from grafana_foundation_sdk.builders import stat, timeseries

from inferslo.catalogue import Spec, probes, servers
from inferslo.catalogue.requests import HISTOGRAMS, REQUESTS, TOKENS
from inferslo.exporters.dashboards.alerts import service_verdict
from inferslo.exporters.dashboards.frame import Board, Line
from inferslo.exporters.dashboards.panels import Query, graph, limit, number, rising
from inferslo.exporters.dashboards.queries import NOW, gauge, most, percentile, rate, ratio, total
from inferslo.exporters.promql import one_of
from inferslo.records import Outcome

_UNCOUNTED = (Outcome.CANCELLED, Outcome.INVALID)
FAILED = one_of("outcome", (o.word for o in Outcome if o not in (Outcome.OK, *_UNCOUNTED)))
_COUNTED = one_of("outcome", (o.word for o in Outcome if o not in _UNCOUNTED))
_COLOURS = {
    Outcome.TIMEOUT.word: "orange",
    Outcome.OOM.word: "purple",
    Outcome.OVERLOADED.word: "yellow",
    Outcome.ERROR.word: "red",
    Outcome.CANCELLED.word: "blue",
    Outcome.INVALID.word: "text",
}
_UNLOGGED = "No data: no traffic, or the log lacks this"
_NO_SERVER = "No data: needs servers in the configuration"
_NO_PROBE = "No data: needs probes in the configuration"


def board() -> Board:
    return Board(
        "inference",
        "Inference",
        "Whether requests fail or are slow, and whether the time goes in the queue, the prompt or decoding.",
        [_headline()],
        {
            "Are requests failing?": [_failures()],
            "Are they slow?": [[_by_route("latency", "Latency", share) for share in (0.95, 0.99)]],
            "Are they waiting in the queue?": [_queue()],
            "Is it the prompt, or decoding?": _phases(),
            "Is the server keeping up?": [_server(), _probes()],
        },
    )


def _headline() -> Line:
    def p95(measure: str, title: str, meaning: str) -> stat.Panel:
        return number(
            title,
            f"In the last 5 minutes. {meaning}",
            "s",
            Query(percentile(HISTOGRAMS[measure], 0.95, over=NOW)),
        )

    return [
        service_verdict(),
        number(
            "Requests",
            "In the last 5 minutes, of every outcome.",
            "reqps",
            Query(total(rate(REQUESTS, over=NOW))),
        ),
        number(
            "Failing",
            "Timeouts, OOMs, overloads and errors in the last 5 minutes, as a share of requests that were "
            "not cancelled or invalid.",
            "percentunit",
            Query(ratio(rate(REQUESTS, FAILED, over=NOW), rate(REQUESTS, _COUNTED, over=NOW))),
            rising(0.001, 0.01),
        ).decimals(2),
        p95("latency", "Latency p95", "Of successful requests. The verdict says whether it is too slow."),
        p95("ttft", "TTFT p95", "Time to the first token, queue wait included."),
        number(
            "Queue depth",
            "Requests that the model servers have not started. One that stays above 0 is lack of capacity.",
            "short",
            Query(total(gauge(servers.QUEUE_DEPTH))),
        ),
    ]


def _failures() -> Line:
    not_ok = f'outcome!="{Outcome.OK.word}"'
    return [
        graph(
            "Failures by outcome",
            "overloaded: more work than capacity. oom: contexts or batches too large. timeout: look at the "
            "queue and TTFT. cancelled: users gave up, often the first sign of slowness. invalid: the "
            "caller's fault.",
            "reqps",
            Query(total(rate(REQUESTS, not_ok), "outcome"), "{{outcome}}"),
            style="stacked",
            colours=_COLOURS,
        ),
        graph(
            "Requests by route",
            "A rise just before the trouble means load. A fall during it means that requests are not "
            "finishing, since each is counted when it ends.",
            "reqps",
            Query(total(rate(REQUESTS), "route"), "{{route}}"),
            style="stacked",
        ),
    ]


def _by_route(measure: str, words: str, share: float, meaning: str = "") -> timeseries.Panel:
    meaning = (
        meaning or "One route alone points at its prompts or model; all of them, at the queue or the GPU."
    )
    return graph(
        f"{words} p{share * 100:g} by route",
        f"{meaning} Successful requests, estimated from buckets. A dot leads to a request's trace.",
        "s",
        Query(percentile(HISTOGRAMS[measure], share, "route"), "{{route}}", exemplars=True),
        absent=_UNLOGGED,
    )


def _queue() -> Line:
    def depth(spec: Spec, word: str) -> Query:
        return Query(total(gauge(spec), "model"), f"{word} {{{{model}}}}")

    return [
        graph(
            "Queue depth and running requests",
            "Waiting rises while running stays flat: the servers are at their limit. Add a replica or shed "
            "load.",
            "short",
            depth(servers.QUEUE_DEPTH, "waiting"),
            depth(servers.RUNNING, "running"),
            absent=_NO_SERVER,
        ),
        _by_route("queue_wait", "Queue wait", 0.95, "If this is most of the latency, capacity is short."),
    ]


def _phases() -> list[Line]:
    first_token = "High while queue wait is low means long prompts or a cold start."
    speeds = (("median", 0.5), ("slowest 5%", 0.95))
    return [
        [_by_route("ttft", "TTFT", share, first_token) for share in (0.95, 0.99)],
        [
            graph(
                "Decode tokens/s of one request",
                "How fast a reply streams. A fall as running requests rise is batching; a fall without that "
                "is a throttled or shared GPU. Estimated from buckets.",
                "suffix: tok/s",
                *(
                    Query(
                        f"1 / ({percentile(HISTOGRAMS['tpot'], share, 'model')} > 0)",
                        f"{{{{model}}}}, {word}",
                    )
                    for word, share in speeds
                ),
                calcs=("last", "min"),
                absent=_UNLOGGED,
            ),
            graph(
                "Decode tokens/s of all requests",
                "The work that gets done. If it levels off while the queue grows, this is the capacity.",
                "suffix: tok/s",
                Query(total(rate(TOKENS["output_tokens"]), "model"), "{{model}}"),
                style="stacked",
                absent=_UNLOGGED,
            ),
        ],
    ]


def _server() -> Line:
    each, name = "instance, server", "{{server}} on {{instance}}"
    return [
        graph(
            "KV cache in use",
            "Near 100%, new requests wait and running ones are set aside. Shorten contexts or add a replica.",
            "percentunit",
            Query(most(gauge(servers.KV_CACHE), each), name),
            lines_at=limit(0.95),
            absent=_NO_SERVER,
        ),
        graph(
            "Preemptions",
            "Requests set aside for lack of KV cache. Any steady rate wastes work, and stalls replies "
            "midway.",
            "reqps",
            Query(total(rate(servers.PREEMPTIONS), each), name),
            absent=_NO_SERVER,
        ),
        graph(
            "Time without progress",
            "A line that keeps climbing is a hung server, which logs no failures. Restart it.",
            "s",
            Query(most(gauge(servers.STALLED), each), name),
            absent=_NO_SERVER,
        ).axis_soft_max(60),
    ]


def _probes() -> Line:
    return [
        graph(
            "Probes that fail",
            "The agent's own requests. If they pass while traffic has stopped, the fault lies before the "
            "server.",
            "percentunit",
            Query(
                f"1 - {total(gauge(probes.SUCCESS), 'probe')} / count by (probe) ({gauge(probes.SUCCESS)})",
                "{{probe}}",
            ),
            absent=_NO_PROBE,
        ).axis_soft_max(1),
        graph(
            "Slowest probe",
            "A probe is the same request every time, so a rise here is the server and not the users' "
            "prompts.",
            "s",
            Query(most(gauge(probes.DURATION), "probe"), "{{probe}}, whole"),
            Query(most(gauge(probes.TTFT), "probe"), "{{probe}}, first token"),
            absent=_NO_PROBE,
        ),
    ]
