"""A configuration to start from, with only the objectives that the logs can measure."""

import math
import re
import textwrap
from collections.abc import Iterator, Sequence

import yaml

from inferslo.collector.findings import UNSETTLED
from inferslo.offline.inspection.survey import Survey
from inferslo.units import format_duration, format_window

_SPELLED = re.compile(r"\(`(fields|where): (\{.*?\})` on the source\)")
_ROUND_NUMBERS = (1, 2, 3, 5, 10)
_SETTLED_BY = {
    "ambiguous_date": "date_order: day_first  # Or month_first. Lines are rejected until this is set.",
    "ambiguous_number": "decimal_mark: point  # Or comma. Lines are rejected until this is set.",
}


def starter(surveys: Sequence[Survey], service: str) -> str:
    lines = ["# inferslo.yaml", _setting({"service": service}), "sources:"]
    for survey in {survey.file.source.path: survey for survey in surveys}.values():
        lines += _source(survey)
    if objectives := list(_objectives(surveys)):
        lines += ["objectives:", *objectives]
    elif any(survey.requests for survey in surveys):
        lines.append("objectives: []  # Not even the default ones could fail on these logs.")
    lines += _left_out(surveys)
    return "\n".join(lines) + "\n"


def _setting(value: object) -> str:
    return yaml.safe_dump(value, sort_keys=False, allow_unicode=True, width=math.inf).rstrip("\n")


def _source(survey: Survey) -> Iterator[str]:
    source, detected = survey.file.source, survey.detected
    settings = {"path": source.path, **source.model_dump(exclude_defaults=True)}
    if source.statuses:
        settings["statuses"] = {status: outcome.word for status, outcome in source.statuses.items()}
    if asked := _asked_for(survey):
        settings |= {name: {**settings.get(name, {}), **asked[name]} for name in asked}
    yield textwrap.indent(_setting([settings]), "  ")
    if asked:
        yield f"    # Check the guesses under {' and '.join(asked)}, then inspect again with this file."
    if any(kind == "zoneless_time" for kind, _ in survey.notices):
        yield "    # timezone: Europe/Berlin  # If the log's zone is not this machine's."
    if survey.requests and not survey.known["model"] and not source.labels:
        yield "    # labels: {model: NAME}  # The log does not name the model."
    yield from (f"    # {hint}" for reason, hint in _SETTLED_BY.items() if survey.rejected[reason])
    unmapped = detected.unused_keys or survey.rejected.keys() - _SETTLED_BY
    if not survey.known["latency"] and "fields" not in settings and unmapped:
        yield "    # fields: {latency_ms: KEY}  # Or latency_s, with the key that holds the duration."


def _asked_for(survey: Survey) -> dict[str, dict[str, object]]:
    """Return the `fields:` and `where:` that the messages about this log spell out."""
    messages = [message for kind, message in survey.notices if kind == UNSETTLED]
    messages += [first.message for first in survey.examples.values() if first.reason == "no_unit"]
    asked: dict[str, dict[str, object]] = {}
    for name, value in _SPELLED.findall("\n".join(messages)):
        asked.setdefault(name, {}).update(yaml.safe_load(value))
    return asked


def _objectives(surveys: Sequence[Survey]) -> Iterator[str]:
    if any(survey.known["status"] for survey in surveys):
        yield "  - name: availability\n    kind: availability\n    target: 99.9%"
    for measure in ("latency", "ttft", "tpot"):
        seen = [p95 for survey in surveys if (p95 := survey.p95_seconds(measure)) is not None]
        if seen:
            limit = format_window(_rounded_up(max(seen)))
            yield (
                f"  - name: {measure}\n    kind: latency\n    target: 95%\n    limits: {{{measure}: {limit}}}"
                f"  # The log's p95 is {format_duration(max(seen))}. Set what your users need."
            )


def _left_out(surveys: Sequence[Survey]) -> Iterator[str]:
    """Say what the two usual objectives would need."""
    for name, field, hides in (("availability", "status", "failures"), ("latency", "latency", "latency")):
        if not any(survey.known[field] for survey in surveys):
            spots = (spot for survey in surveys for spot in survey.blind if spot.hides == hides)
            if spot := next(spots, None):
                text = f"No {name} objective: {spot.reason}; {spot.fix}."
                yield from textwrap.wrap(text, 100, initial_indent="# ", subsequent_indent="# ")


def _rounded_up(seconds: float) -> float:
    seconds = max(seconds, 0.001)
    scale = 10.0 ** math.floor(math.log10(seconds))
    return round(next(step * scale for step in _ROUND_NUMBERS if step * scale >= seconds), 3)
