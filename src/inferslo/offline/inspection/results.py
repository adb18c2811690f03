"""A survey as its reader sees it. `--format json` prints these as they are."""

from collections.abc import Iterator

import msgspec

from inferslo.offline.inspection.survey import Coverage, Survey
from inferslo.reports.figures import blind_spot_of
from inferslo.reports.model import BlindSpot
from inferslo.slo.blind_spots import Unseen
from inferslo.units import format_count, rfc3339

_NOT_UTF_8 = "`inferslo run` follows a log only in UTF-8, so have the service write that."
_WITHOUT = {
    "ts": "`report` has no windows and `backtest` cannot run; `run` dates each request when it reads it",
    "status": "no failure can be seen, so availability is unmeasurable",
    "latency": "no limit on latency or on time per output token (tpot)",
    "ttft": "no limit on ttft or tpot",
    "queue_wait": "no limit on queue_wait",
    "input_tokens": "no input totals, and no limit that grows with the prompt",
    "output_tokens": "no output totals, and no limit on tpot",
    "route": "objectives cannot match or group by route",
    "model": "objectives cannot match or group by model, unless the source names it under `labels:`",
}


class Found(msgspec.Struct):
    requests: int
    origins: list[str]


class Rejected(msgspec.Struct):
    reason: str
    lines: int
    first_line: int | None
    message: str | None


class Noticed(msgspec.Struct):
    kind: str
    count: int
    message: str


class Judged(msgspec.Struct):
    name: str
    judged: int
    problems: list[str]
    measurable: bool
    """False if it judged no request because this log cannot show one bad."""


class Inspection(msgspec.Struct):
    path: str
    format: str | None
    other_formats: list[str]
    wrapper: str | None
    encoding: str | None
    requests: int
    ignored_lines: int
    rejected_lines: int
    first_request_at: str | None
    last_request_at: str | None
    outcomes: dict[str, int]
    fields: dict[str, Found]
    missing: dict[str, str]
    """The main fields that no request has, and what follows from that."""
    blind_spots: list[BlindSpot]
    unused_keys: list[str]
    objectives: list[Judged]
    rejections: list[Rejected]
    notices: list[Noticed]
    notes: list[str]


def summarise(survey: Survey) -> Inspection:
    detected = survey.detected
    first_at, last_at = map(rfc3339, survey.period) if survey.period else (None, None)
    return Inspection(
        path=survey.file.name,
        format=detected.format,
        other_formats=list(detected.other_formats),
        wrapper=detected.wrapper,
        encoding=survey.encoding,
        requests=survey.requests,
        ignored_lines=survey.ignored,
        rejected_lines=survey.rejected.total(),
        first_request_at=first_at,
        last_request_at=last_at,
        outcomes=dict(survey.outcomes.most_common()),
        fields={name: Found(survey.known[name], list(survey.origins(name))) for name in survey.found},
        missing={name: cost for name, cost in _WITHOUT.items() if survey.requests and not survey.known[name]},
        blind_spots=[
            blind_spot_of(Unseen(survey.file.name, spot, requests))
            for spot, requests in survey.blind.most_common()
        ],
        unused_keys=list(detected.unused_keys),
        objectives=[
            Judged(
                each.objective.name,
                each.judged,
                list(_problems(each, survey)),
                bool(each.judged or not each.blind),
            )
            for each in survey.coverage
            if survey.requests
        ],
        rejections=[
            Rejected(reason, lines, first.line, first.message)
            if (first := survey.examples.get(reason))
            else Rejected(reason, lines, None, None)
            for reason, lines in survey.rejected.most_common()
        ],
        notices=[Noticed(kind, count, message) for (kind, message), count in survey.notices.most_common()],
        notes=[*detected.notes, *([] if survey.encoding in (None, "utf-8") else [_NOT_UTF_8])],
    )


def _problems(coverage: Coverage, survey: Survey) -> Iterator[str]:
    objective = coverage.objective
    if objective.kind != "latency" and not survey.known["status"]:
        yield "it can see no failure, since the log has no status"
    for measure, requests in coverage.unmeasured.items():
        yield f"its {measure} limit is skipped for {format_count(requests, 'successful request')}"
    for limit in objective.limits:
        if limit.measure not in coverage.unmeasured and survey.p95_seconds(limit.measure) is None:
            yield f"no successful request shows {limit.measure}"
    for verb, labels in (("matches on", dict(objective.match)), ("groups by", objective.group_by)):
        yield from (f"it {verb} {label}, which the log lacks" for label in labels if not survey.known[label])
