"""The configuration that puts every part of the agent to work, and a check that each did."""

import json
import tempfile
import time
from pathlib import Path

from benchmarks.harness import Cost, measure_agent, measure_command
from benchmarks.machine import Machine, check_sources
from inferslo.advice.evidence import STEP_SECONDS
from tests.support.agent import RunningAgent, Scraped
from tests.support.otlp import Backend, backend
from tests.support.processes import eventually

OBJECTIVES = """
objectives:
  - {name: availability, kind: availability, target: 99.9%}
  - {name: latency, kind: latency, target: 95%, limits: {latency: 3s}}
  - {name: goodput, kind: goodput, target: 99%, group_by: [model], limits: {ttft: 800ms, tpot: 50ms}}
"""

MONEY = """
cost:
  prices:
    - {match: {model: llama-8b}, provider: anthropic, model: claude-sonnet-4-5}
    - {match: {model: qwen-7b}, provider: openai, model: gpt-4o-mini}
  hardware: [{name: l4, usd_per_hour: 0.9, match: {model: [phi-4, gemma]}}]
spend:
  - {name: month, limit: $50000, period: month}
"""

_LIST_PRICES = {"llama-8b": {"input": 3, "output": 15}, "qwen-7b": {"input": 0.15, "output": 0.6}}
"""Dollars for a million tokens."""


def whole_config(traces: Backend, objectives: str = OBJECTIVES) -> str:
    """Diagnosis needs no section, since it is always on."""
    return f"{objectives}{MONEY}traces: {{endpoint: '{traces.url}'}}\n"


def measure_whole_agent(
    folder: Path,
    data: Path,
    requests: int,
    objectives: str = OBJECTIVES,
    machine: Machine | None = None,
    *,
    diagnose: bool = True,
) -> Cost:
    """With `diagnose`, wait for the first diagnosis after the backlog, which may take the most memory."""
    with tempfile.TemporaryDirectory(dir=folder) as home, backend() as traces:

        def check(agent: RunningAgent) -> None:
            time.sleep(STEP_SECONDS if diagnose else 0)
            check_worked(metrics := agent.metrics(), traces)
            if machine:
                check_sources(metrics)

        config = whole_config(traces, objectives) + (machine.config if machine else "")
        return measure_agent(Path(home), data, requests, config, check, machine and machine.environment)


def measure_report(folder: Path, data: Path, requests: int, objectives: str = OBJECTIVES) -> Cost:
    (config := folder / "report.yaml").write_text(objectives + MONEY)
    cost, output = measure_command(requests, "report", data, "--config", config, "--format", "json")
    report = json.loads(output)
    if {report["requests"], report["objectives"][0]["total"]} != {requests} or not report["cost"]["usd"]:
        raise SystemExit(f"the report does not account for the {requests:,} requests and their cost")
    return cost


def check_worked(metrics: Scraped, traces: Backend) -> None:
    """Exit unless two models were billed at list prices, the rest ran on hardware, and spans arrived."""
    for model, prices in _LIST_PRICES.items():
        billed = metrics.sum("inferslo_metered_cost_usd_total", model=model) or 0
        due = sum(metrics.sum(f"inferslo_{k}_tokens_total", model=model) * p / 1e6 for k, p in prices.items())
        if not due or abs(billed - due) > 1e-6 * due:
            raise SystemExit(f"{model} was billed ${billed:,.2f} for tokens that cost ${due:,.2f}")
    if metrics.sum("inferslo_unpriced_requests_total"):
        raise SystemExit("some requests had no price")
    for name in ("inferslo_hardware_busy_seconds_total", "inferslo_spend_used"):
        if not metrics.sum(name):
            raise SystemExit(f"{name} did not rise")
    if metrics.sum("inferslo_internal_errors_total"):
        raise SystemExit("a part of the agent failed")
    exported = metrics.sum("inferslo_trace_exports_total", result="exported") or 1
    eventually(lambda: len(traces.requests) >= exported, "the exported spans to arrive")
