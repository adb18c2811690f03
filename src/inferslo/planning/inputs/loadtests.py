"""Reads what `inferslo loadtest --format json` wrote."""

import json
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec import Struct

from inferslo.errors import UsageError
from inferslo.planning.placement.scenario import Evidence

_MAX_FIGURE = 1e9
"""A rate or a latency beyond this was not measured."""


class _Spread(Struct):
    p95: float | None


class _Step(Struct):
    name: str
    goodput_per_second: float
    mean_input_tokens: float | None
    mean_output_tokens: float | None
    latency_seconds: _Spread


class _Capacity(Struct):
    result: str
    summary: str
    step: str | None
    caveats: list[str]


class _Result(Struct):
    steps: list[_Step]
    capacity: _Capacity


@dataclass(frozen=True, slots=True)
class Tested:
    requests_per_second: float | None
    """That met the objectives. None if no step did."""
    evidence: Evidence | None
    caveats: list[str]


def read_loadtest(path: Path) -> Tested:
    fix = "save one with `inferslo loadtest URL --format json > FILE`"
    try:
        # The standard decoder also reads the UTF-16 that PowerShell's redirection writes.
        result = msgspec.convert(json.loads(path.read_bytes()), _Result)
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}; {fix}") from None
    except (ValueError, RecursionError):
        raise UsageError(f"{path}: this is not a load test's result; {fix}") from None
    best = next((step for step in result.steps if step.name == result.capacity.step), None)
    if (
        best is None
        or not 0 < best.goodput_per_second < _MAX_FIGURE
        or not 0 <= (best.latency_seconds.p95 or -1) < _MAX_FIGURE
    ):
        return Tested(
            None, None, [f"{path.name} shows no capacity, so it was not used. {result.capacity.summary}"]
        )
    caveats = [f"In {path.name}, {caveat}." for caveat in result.capacity.caveats]
    if result.capacity.result == "all_met":
        caveats.insert(0, f"{path.name} never reached the limit, so the real capacity may be higher.")
    evidence = Evidence(
        p95_seconds=best.latency_seconds.p95 or 0,
        source=f"the load test at {best.name}",
        input_tokens=best.mean_input_tokens,
        output_tokens=best.mean_output_tokens,
    )
    return Tested(best.goodput_per_second, evidence, caveats)
