"""Sums up one step, and judges it."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from fractions import Fraction

import numpy as np

from inferslo.planning.loadtest.model import Alone, Generator, Judged, Spread, StepResult, Verdict
from inferslo.planning.loadtest.runner import StepRun
from inferslo.planning.loadtest.sender import Done
from inferslo.records import Batch, Floats, Outcome
from inferslo.slo.judge import Verdicts, judge
from inferslo.slo.objective import Objective
from inferslo.units import format_count, format_duration, format_share, rfc3339

MIN_REQUESTS = 20
_SIGNIFICANCE = 0.05
_MAX_LATE_SHARE = 0.01
_MIN_LATENCY_SLOPE = 0.05
"""A queue is growing if latency doubled, and rose by this share of the step's length."""
_MIN_OUTPUT_SHARE = 0.8
_MAX_CACHED_SHARE = 0.5


def alone(done: Done | None) -> Alone | None:
    if done is None:
        return None
    figures = {name: getattr(done.request, name) for name in Alone.__struct_fields__}
    figures["outcome"] = done.request.outcome.word
    return Alone(**figures)


def summarise(run: StepRun, objectives: Sequence[Objective]) -> StepResult:
    step, elapsed = run.step, run.elapsed_seconds
    done = sorted(run.done, key=lambda one: one.due)
    batch = Batch.of([one.request for one in done])
    verdicts = [judge(objective, batch) for objective in objectives]
    judged = list(map(_judged, objectives, verdicts))
    good = batch.ok & ~np.any([one.bad & one.judged for one in verdicts], axis=0)
    inputs, outputs = (_spread(tokens[batch.ok]).mean for tokens in (batch.input_tokens, batch.output_tokens))
    served_per_second = int(batch.ok.sum()) / elapsed
    result = StepResult(
        name=step.name,
        rate=step.rate,
        speed=step.speed,
        concurrency=step.concurrency,
        started_at=rfc3339(run.started_at),
        elapsed_seconds=elapsed,
        requests=len(batch),
        outcomes={outcome.word: int((batch.outcome == outcome.value).sum()) for outcome in Outcome},
        requests_per_second=len(batch) / (elapsed if step.concurrency else min(step.seconds, elapsed)),
        goodput_per_second=int(good.sum()) / elapsed,
        input_tokens_per_second=inputs and inputs * served_per_second,
        output_tokens_per_second=outputs and outputs * served_per_second,
        mean_input_tokens=inputs,
        mean_output_tokens=outputs,
        mean_in_flight=float(batch.latency_seconds.sum()) / elapsed,
        latency_seconds=_spread(batch.latency_seconds[batch.ok]),
        ttft_seconds=_spread(batch.ttft_seconds[batch.ok]),
        tpot_seconds=_spread(batch.tpot_seconds[batch.ok]),
        verdict="unfinished" if run.stopped_by else _verdict(judged),
        objectives=judged,
        queue_growing=not step.concurrency
        and _is_queue_growing(batch.latency_seconds[batch.ok], step.seconds),
        generator=Generator(
            fell_behind=run.late_ticks > _MAX_LATE_SHARE * run.ticks,
            max_lag_seconds=run.most_lag_seconds,
            held_requests=run.held,
        ),
        notes=[],
    )
    result.notes += [*_notes_on_load(run, result), *_notes_on_replies(done, result, verdicts)]
    return result


def _spread(values: Floats) -> Spread:
    known = values[~np.isnan(values)]
    return (
        Spread(float(known.mean()), *np.percentile(known, (50, 95, 99)).tolist()) if len(known) else Spread()
    )


def _judged(objective: Objective, verdicts: Verdicts) -> Judged:
    total, bad = int(verdicts.judged.sum()), int((verdicts.bad & verdicts.judged).sum())
    verdict: Verdict = "missed" if bad > objective.allowance * total else "met"
    if total < MIN_REQUESTS and _chance_of_at_least(bad, total, objective.allowance) > _SIGNIFICANCE:
        verdict = "too_few"
    return Judged(
        name=objective.name,
        target=objective.target,
        promise=objective.promise,
        verdict=verdict if total else "no_data",
        good=total - bad,
        total=total,
        requests_needed=math.ceil(1 / objective.allowance),
    )


def _chance_of_at_least(bad: int, total: int, share: Fraction) -> Fraction:
    """Return the probability of this many bad requests or more, in a service that just meets its target."""
    ways = (math.comb(total, n) * share**n * (1 - share) ** (total - n) for n in range(bad, total + 1))
    return sum(ways, Fraction(0))


def _verdict(judged: Sequence[Judged]) -> Verdict:
    found = {one.verdict for one in judged} - {"no_data"}
    return "missed" if "missed" in found else "met" if found == {"met"} else "too_few"


def _is_queue_growing(latencies: Floats, seconds: float) -> bool:
    """Whether the last arrivals waited far longer than the first, as they do under too much load."""
    if len(latencies) < MIN_REQUESTS:
        return False
    first, *_, last = (float(np.median(part)) for part in np.array_split(latencies, 4))
    return last > 2 * first and last - first > _MIN_LATENCY_SLOPE * seconds


def _notes_on_load(run: StepRun, result: StepResult) -> Iterator[str]:
    if run.stopped_by:
        yield f"it was stopped by {run.stopped_by}, so it is not judged"
    if run.began_busy:
        yield "the server was still slow from the step before; run this one by itself"
    if result.generator.fell_behind:
        yield (
            f"the load generator fell behind, by up to {format_duration(run.most_lag_seconds)}, "
            "and that is in the latencies; give it a core of its own"
        )
    if run.held:
        yield f"{format_count(run.held, 'request')} waited for --max-in-flight, and that is in the latencies"
    if result.queue_growing:
        yield "latency was still rising at the end, so a longer run may do worse; raise --duration"


def _notes_on_replies(
    done: Sequence[Done], result: StepResult, verdicts: Sequence[Verdicts]
) -> Iterator[str]:
    causes = Counter((one.request.outcome.word, one.cause) for one in done if one.cause)
    for (outcome, cause), count in causes.most_common(3):
        yield f"{count:,} {outcome}: {cause}"
    for objective, one in zip(result.objectives, verdicts, strict=True):
        for measure in (name for name, rows in one.unmeasured.items() if rows.any()):
            yield f"the {measure} limit of {objective.name} was skipped where it could not be measured"
    served = [one for one in done if one.request.outcome is Outcome.OK]
    asked = sum(one.size.output_tokens for one in served)
    if asked and result.mean_output_tokens is None:
        yield "the server states no token counts, so tokens/s is unknown"
    elif asked and (share := (result.mean_output_tokens or 0) * len(served) / asked) < _MIN_OUTPUT_SHARE:
        yield f"the model stopped early, at {format_share(share, 0)} of the output tokens asked for"
    read = sum(one.request.input_tokens or 0 for one in served)
    cached = sum(one.request.cached_input_tokens or 0 for one in served)
    if read and (share := cached / read) > _MAX_CACHED_SHARE:
        yield f"{format_share(share, 0)} of input tokens were cached (the chat template); lengthen prompts"
