"""Why requests fail: memory, a hang, a fault, a provider, or the service's own overload."""

from dataclasses import replace

import numpy as np

from inferslo.advice.diagnosis import cold_start, demand
from inferslo.advice.diagnosis.case import MIN_HEALTHY, Case
from inferslo.advice.diagnosis.phases import phases
from inferslo.advice.diagnosis.rows import MIN_TO_BLAME, commonest, quantile, share, totals
from inferslo.advice.diagnosis.wording import percent, rate
from inferslo.advice.evidence import Finding
from inferslo.advice.rows import arrivals
from inferslo.catalogue import gpu, servers
from inferslo.records import Outcome
from inferslo.units import MINUTE, format_count, format_duration

_OWN_SERVERS = (
    *("local", "self", "vllm", "sglang", "tgi", "triton", "ollama", "llama", "hosted_vllm"),
    *("127.", "[::1]", "10.", "192.168."),  # The transport names an unknown provider by its address.
)
"""A provider whose name starts like this is the service's own server."""
_SILENCE_SECONDS = 20
_MIN_UNANSWERED = 4
_QUICK_SECONDS = 1
_MIN_STUCK_ROWS = 3
_MIN_SERVED_ROWS = 5
_MIN_SLOWDOWN = 1.5


def out_of_memory(case: Case) -> Finding:
    summary = f"{_count(case)} ran out of memory."
    tokens, usual = (quantile(part.batch.input_tokens, part.weight) for part in (case.bad, case.usual))
    length = None
    if tokens >= 2 * usual > 0:
        length = demand.longer_than(case.bad, case.usual, tokens / usual).from_tokens
        summary += f" Their prompts are long: {tokens:,.0f} tokens, where {usual:,.0f} is usual."
    elif sign := case.machine.oom_kills() or case.machine.full_cache():
        summary += f" {sign.summary}"
    memory = case.machine.level(gpu.MEMORY_PRESSURE)
    return case.finding(
        "memory_pressure",
        summary,
        {"input_tokens": tokens, "gpu_memory_ratio": memory},
        long_prompt_tokens=length,
    )


def hang(case: Case) -> Finding | None:
    """Find that work has stopped. In a deep overload all time out too, but the last to succeed had queued."""
    batch = case.recent.batch
    if sign := case.machine.stall():
        return cold_start.declared(case) or case.shown_by(sign, f"{_count(case)} failed.")
    last = batch.ts[batch.ok].max() if batch.ok.any() else batch.ts.min()
    stuck = (batch.ts > last) & ~batch.ok
    if case.now - last < _SILENCE_SECONDS or stuck.sum() < _MIN_STUCK_ROWS or case.machine.progressing():
        return None
    worked_on = (arrivals(case.recent.batch) > last) & ((batch.output_tokens > 0) | (batch.ttft_seconds > 0))
    refused = batch.outcome[stuck] == Outcome.OVERLOADED
    # A provider refuses at once. A hung server first accepts requests until its queue is full.
    unanswered = (batch.ts[stuck].min() - last) * demand.usual_rate(case) >= _MIN_UNANSWERED
    if worked_on.sum() > stuck.sum() / 4 or (refused.all() and not unanswered):
        return None
    final = batch.ok & (batch.ts > last - MINUTE / 2)
    client_timeout = quantile(batch.latency_seconds[stuck][~refused], case.recent.weight[stuck][~refused])
    if (
        final.any()
        and case.recent.bad[final].mean() > 0.5
        and np.median(batch.latency_seconds[final]) > client_timeout / 2
    ):
        return None
    summary = (
        f"Nothing has succeeded for {format_duration(case.now - last)}. "
        f"Since then {case.recent.weight[stuck].sum():,.0f} requests have timed out or been refused."
    )
    if name := _provider(case):
        return case.finding("provider_errors", summary, scope=(("provider", name),))
    return cold_start.declared(case) or case.finding("hung", summary, {"silent_seconds": case.now - last})


def slowed_successes(case: Case) -> Case | None:
    """Return the case of the requests that got through, if they too were far slower than usual."""
    served = case.about(
        case.current.batch.ok | (case.current.batch.queue_wait_seconds > 0) & case.current.bad
    )
    if len(served.bad) < _MIN_SERVED_ROWS:
        return None
    if not case.comparable:
        batch, weight = served.bad.batch, served.bad.weight
        waited = quantile(batch.queue_wait_seconds, weight) >= quantile(batch.latency_seconds, weight) / 3
        return served if waited else None
    spent = phases(served)
    slower = spent.total.factor >= _MIN_SLOWDOWN or spent.wait.extra >= max(
        spent.total.usual_seconds / 4, spent.wait.usual_seconds
    )
    return served if slower else None


def ended_quickly(case: Case) -> bool:
    """Whether the bad requests ended sooner than good ones do, and so cannot be called slow."""
    seconds, usual = (quantile(part.batch.latency_seconds, part.weight) for part in (case.bad, case.usual))
    return seconds < (usual if case.comparable else _QUICK_SECONDS)


def refusals(case: Case) -> Finding:
    """Explain 429s and 503s while the requests that get through are as fast as ever."""
    refused = f"{_count(case)} were refused as overloaded"
    if share(case.bad, case.bad.batch.flag("degraded")) >= 0.5 and not _provider(case):
        return case.finding("queueing", f"{refused} while a degraded mode held traffic back.")
    surge, depth = demand.surge(case), case.machine.level(servers.QUEUE_DEPTH)
    rose = (
        f" Arrivals rose from {rate(surge.usual_per_second)} to {rate(surge.per_second)} a second."
        if surge
        else ""
    )
    figures = {"arrivals_per_second": surge.per_second} if surge else {}
    if not _provider(case) and (surge or depth >= 1):
        rose = rose or f" {format_count(round(depth), 'request')} wait in the server's queue."
        return case.finding("queueing", f"{refused}.{rose}", figures, scope=surge.sender if surge else ())
    return _blame_provider(case, f"{refused} (429 or 503), with no sign of a queue here.{rose}", figures)


def errors(case: Case) -> Finding:
    timeouts = share(case.bad, case.bad.batch.outcome == Outcome.TIMEOUT) > 0.5
    failed = f"{_count(case)} {'timed out' if timeouts else 'failed'}."
    elsewhere = _provider(case) and (not case.machine.watched or "provider" in dict(case.scope))
    sign = case.machine.gpu_fault() or case.machine.oom_kills()
    if sign:
        return case.shown_by(sign, failed)
    if finding := cold_start.declared(case):
        return replace(finding, summary=f"{finding.summary} {failed}")
    if elsewhere:
        return _blame_provider(case, failed, {})
    wanted = [] if "provider" in case.recent.batch.labels else ["log provider"]
    wanted += [] if case.machine.watched else ["give the agent the GPU's and the server's telemetry"]
    hint = f" To narrow it down, {' and '.join(wanted)}." if wanted else ""
    return case.finding("unknown", f"{failed} Look them up in the server's own log.{hint}")


def _blame_provider(case: Case, summary: str, figures: dict[str, float]) -> Finding:
    usual = share(case.healthy, ~case.healthy.batch.ok) if len(case.healthy) >= MIN_HEALTHY else np.nan
    name = _provider(case)
    return case.finding(
        "provider_errors",
        summary if name else f"{summary} Log provider to see whose limit it is.",
        {"usual_failure_ratio": usual, **figures},
        scope=(("provider", name),) if name else (),
    )


def _provider(case: Case) -> str:
    """Return the outside provider that the bad requests went to, or ""."""
    if len(case.bad) < MIN_TO_BLAME and len(totals(case.recent, "provider", case.recent.weight)) > 1:
        return ""
    name = commonest(case.current, "provider", case.current.bad)
    return "" if name.lower().startswith(_OWN_SERVERS) else name


def _count(case: Case) -> str:
    span = format_duration(max(round(case.now - case.current.batch.ts.min()), 1))
    return f"{percent(case.bad_share)} of requests ({case.bad.requests:,.0f} in the last {span})"
