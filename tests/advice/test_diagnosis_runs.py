"""Diagnosis of real runs, and of simulated incidents."""

import json
from pathlib import Path

import pytest

from inferslo.cli.demo.simulation import Incident, Server, Traffic
from tests.support.incidents import AVAILABILITY, START, Trial, latency_objective, trial
from tests.support.needs import reference_data

VLLM_FIELDS = (
    "input_tokens=input_toks",
    "output_tokens=output_toks",
    "latency_s=last_token_ts-queued_ts",
    "ttft_s=first_token_ts-queued_ts",
    "queue_wait_s=scheduled_ts-queued_ts",
)


def causes(cli, log, fields):
    result = cli("backtest", log, "--format", "json", *(f"--field={field}" for field in fields)).json()
    return [advice["cause"] for advice in result["advice"]]


@pytest.mark.parametrize("fields", [VLLM_FIELDS, VLLM_FIELDS[:-1]], ids=["queue wait", "no queue wait"])
@pytest.mark.parametrize("run", ["RTX4090_Llama-3.1-8B", "RTXPRO6000_Qwen3-30B-A3B-Instruct-2507"])
def test_real_vllm_runs_are_queueing(cli, run, fields):
    assert set(causes(cli, reference_data("vllm-runs") / run / "requests.jsonl", fields)) == {"queueing"}


@pytest.mark.parametrize(("run", "refused"), [("lepton_70b", True), ("perplexity_70b", False)])
def test_a_real_provider_is_blamed_for_many_429s_and_not_for_two(cli, run, refused):
    rows = json.loads((reference_data("llmperf") / "individual" / f"{run}.json").read_text())
    # The runs have no times, so these are made up: one request a second.
    Path("run.json").write_text(json.dumps([row | {"ts": START + at} for at, row in enumerate(rows)]))
    named = causes(cli, "run.json", ["latency_s=end_to_end_latency_s", "output_tokens=number_output_tokens"])
    assert (named[:1] == ["provider_errors"]) if refused else ("provider_errors" not in named)


def test_the_first_cause_is_right_in_nine_of_ten_simulated_incidents():
    trials = [trial(seed) for seed in range(10_000, 10_100)]
    named = [(one.incident.cause, one.first_finding()) for one in trials]
    assert sum(bool(first and first[0] > 0 and first[1].cause == cause) for cause, first in named) >= 90


def findings(incident):
    traffic = [Traffic(2.5, tenant="a"), Traffic(1, tenant="b")]
    one = Trial(1, traffic, [Server()], incident, [AVAILABILITY, latency_objective(6)])
    return [found[0] for _, found in one.findings()]


def test_a_flood_is_traced_to_its_tenant():
    found = findings(Incident("queueing", START + 600, START + 900, 6, (("tenant", "b"),)))
    assert {finding.cause for finding in found} == {"queueing"}
    assert found[-1].scope == (("tenant", "b"),)
    assert found[-1].evidence["arrivals_per_second"] == pytest.approx(8.5, rel=0.15)


@pytest.mark.parametrize(
    ("cause", "strength", "words"),
    [("slow_decode", 2.5, "So requests queue"), ("long_prompts", 20, "hold up the short ones")],
)
def test_a_queue_is_not_blamed_for_what_filled_it(cause, strength, words):
    found = findings(Incident(cause, START + 600, START + 900, strength))
    assert {finding.cause for finding in found} == {cause}
    assert words in found[-1].summary
