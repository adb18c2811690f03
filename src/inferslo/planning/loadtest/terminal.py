"""A load test's progress and result, for a terminal."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console, Group, RenderableType
from rich.progress import BarColumn, Progress, TextColumn
from rich.table import Table
from rich.text import Text

from inferslo.planning.loadtest.capacity import format_rate
from inferslo.planning.loadtest.model import Alone, LoadTest, StepResult
from inferslo.planning.loadtest.runner import StepRun
from inferslo.reports.style import STYLES, indented, plain
from inferslo.units import format_count, format_duration

_VERDICTS = {"too_few": "too few"}
_COLUMNS = ("req/s", "mean", "p95", "p99", "ttft p95", "tokens/s", "goodput/s")


@contextmanager
def progress(steps: int) -> Iterator[Callable[[StepRun], None]]:
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    columns = (TextColumn("{task.description}"), BarColumn(20), TextColumn("{task.fields[counts]}"))
    # Drawing takes time from the requests, so it is done seldom.
    with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=2) as bar:
        task, seen = bar.add_task("First requests", total=None, counts=""), dict[str, int]()

        def show(run: StepRun) -> None:
            number, seconds = seen.setdefault(run.step.name, len(seen) + 1), run.step.seconds
            bar.update(
                task,
                description=f"{run.step.name} ({number} of {steps})",
                total=seconds,
                completed=min(time.perf_counter() - run.started, seconds),
                counts=f"{len(run.done):,} done, {run.in_flight:,} in flight",
            )

        yield show


def render(test: LoadTest) -> RenderableType:
    parts: list[RenderableType] = [plain(" at ".join(filter(None, (test.model, test.endpoint))), "bold")]
    parts += [
        plain(f"{name}: {_alone(one)}") for name, one in (("Cold", test.cold), ("Warm", test.warm)) if one
    ]
    if test.steps:
        parts += [Text(), _table(test.steps)]
    for step in test.steps:
        if notes := [*_misses(step), *step.notes]:
            parts += [Text(), plain(step.name, "bold"), *(indented(plain(note)) for note in notes)]
    parts += [Text(), plain(test.capacity.summary, "bold")]
    parts += [indented(plain(caveat, "yellow")) for caveat in test.capacity.caveats]
    return Group(*parts, plain(f"Request lines are in {test.request_log}", "dim"))


def _alone(one: Alone) -> str:
    words = [_duration(one.latency_seconds)] + [one.outcome] * (one.outcome != "ok")
    if one.ttft_seconds is not None:
        words.append(f"first token after {format_duration(one.ttft_seconds)}")
    if one.input_tokens is not None and one.output_tokens is not None:
        words.append(f"{format_count(int(one.input_tokens), 'token')} in, {one.output_tokens:,.0f} out")
    return ", ".join(words)


def _table(steps: list[StepResult]) -> Table:
    table = Table("step", box=None, pad_edge=False)
    for name in ("sent", *_COLUMNS):
        table.add_column(name, justify="right")
    table.add_column("verdict")
    for step in steps:
        latency = step.latency_seconds
        table.add_row(
            step.name,
            f"{step.requests:,}",
            format_rate(step.requests_per_second),
            *map(_duration, (latency.mean, latency.p95, latency.p99, step.ttft_seconds.p95)),
            *map(format_rate, (step.output_tokens_per_second, step.goodput_per_second)),
            plain(_VERDICTS.get(step.verdict, step.verdict), STYLES.get(step.verdict, "yellow")),
        )
    return table


def _misses(step: StepResult) -> Iterator[str]:
    for one in step.objectives if step.verdict == "missed" else ():
        if one.verdict == "missed":
            yield f"{one.name}: {one.good:,} of {one.total:,} {one.promise}, and {one.target * 100:g}% must"


def _duration(seconds: float | None) -> str:
    return "-" if seconds is None else format_duration(seconds)
