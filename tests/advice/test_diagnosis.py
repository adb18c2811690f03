"""Diagnosis from the log alone, on logs that no simulation wrote."""

import json
from dataclasses import replace

import numpy as np
import pytest

from inferslo.records import Batch, Outcome
from inferslo.slo.alerts import AlertKey
from tests.support.plain_logs import ONSET, Watched, log, some

NO_WAIT = ("queue_wait_seconds",)
TOKENS_ONLY = (*NO_WAIT, "ttft_seconds")
LATENCY_ONLY = (*TOKENS_ONLY, "input_tokens", "output_tokens")


def longer_prompts(row, _):
    row["input_tokens"] *= 20 if row["luck"] < 1 / 3 else 1


def shedding(row, _):
    row.update(wait=5, provider="acme", outcome=Outcome.OVERLOADED if row["luck"] < 0.2 else Outcome.OK)


def restart(row, elapsed):
    cold = max(1 - elapsed / 400, 0.03)
    return "drop" if elapsed < 90 else row.update(prefill=0.01 * cold, tpot=0.02 + 0.06 * cold)


CHANGES = {
    "wait": ("queueing", some(1, wait=5)),
    "long wait": ("queueing", some(1, wait=25)),
    "shedding": ("queueing", shedding),
    "tpot": ("slow_decode", some(1, tpot=0.08)),
    "far slower tpot": ("slow_decode", some(1, tpot=0.3)),
    "replies": ("slow_decode", some(1, output_tokens=500)),
    "prompts": ("long_prompts", longer_prompts),
    "oom": ("memory_pressure", some(0.2, outcome=Outcome.OOM)),
    "flag": ("cold_start", some(1, cold_start=True, prefill=0.02)),
    "timeouts": ("hung", some(1, outcome=Outcome.TIMEOUT)),
    "errors": ("unknown", some(0.15, outcome=Outcome.ERROR)),
}


@pytest.mark.parametrize(("stamped", "dropped"), [("end", ()), ("start", NO_WAIT), ("end", TOKENS_ONLY)])
@pytest.mark.parametrize("name", CHANGES)
def test_the_cause_is_named_holds_and_goes(name, stamped, dropped):
    cause, change = CHANGES[name]
    watched = Watched(log(change, stamped=stamped, calm_seconds=400), dropped=dropped)
    assert set(watched.causes(step=100)) == {cause}
    assert watched.at(700, [AlertKey("burn", "page", "latency")]) == []


@pytest.mark.parametrize("name", ["wait", "tpot", "prompts", "oom", "flag", "timeouts"])
def test_it_needs_no_healthy_period(name):
    cause, change = CHANGES[name]
    assert Watched(log(change, calm_seconds=0)).at(120)[0].cause == cause


def test_a_finding_has_its_numbers_examples_and_start():
    (finding,) = Watched(log(longer_prompts)).at(150)
    assert finding.summary.endswith("5,000 tokens or more (usually 0%). Short ones are as fast as usual.")
    assert (finding.long_prompt_tokens, finding.objectives) == (5_000, ("latency",))
    assert finding.evidence["long_prompt_ratio"] == pytest.approx(1 / 3, abs=0.08)
    assert finding.since == pytest.approx(ONSET, abs=15)
    assert len(finding.examples) == 3
    json.dumps(finding.as_json(), allow_nan=False)


def test_latency_alone_is_unknown_with_what_to_log():
    (finding,) = Watched(log(some(1, wait=5)), dropped=LATENCY_ONLY).at(120)
    assert finding.cause == "unknown"
    assert "Log queue_wait_ms, ttft_ms, input_tokens and output_tokens" in finding.summary


@pytest.mark.parametrize("outcome", [Outcome.OVERLOADED, Outcome.ERROR, Outcome.TIMEOUT])
def test_one_provider_fails(outcome):
    def change(row, _):
        row["outcome"] = outcome if row["provider"] == "b" else Outcome.OK

    batch = log(change, always=lambda row: row.update(provider="ab"[row["index"] % 2]))
    (finding,) = Watched(batch).at(60)
    assert (finding.cause, finding.scope) == ("provider_errors", (("provider", "b"),))


@pytest.mark.parametrize(("per_second", "calm_seconds", "at"), [(2, 400, 18), (0.1, 400, 70), (0.1, 0, 70)])
def test_timeouts_that_come_at_once_are_not_called_slow(per_second, calm_seconds, at):
    batch = log(some(0.9, outcome=Outcome.TIMEOUT), per_second=per_second, calm_seconds=calm_seconds)
    (finding,) = Watched(replace(batch, latency_seconds=np.where(batch.ok, batch.latency_seconds, 0.1))).at(
        at
    )
    assert "timed out" in finding.summary
    assert "slow" not in finding.summary.lower()


def test_one_model_is_slow():
    def change(row, _):
        row["tpot"] *= 4 if row["model"] == "b" else 1

    (finding,) = Watched(log(change, always=lambda row: row.update(model="ab"[row["index"] % 2]))).at(120)
    assert (finding.cause, finding.scope) == ("slow_decode", (("model", "b"),))


def test_a_pause_and_a_fade_are_a_cold_start_without_any_flag():
    assert set(Watched(log(restart), dropped=LATENCY_ONLY).causes(until=300)) == {"cold_start"}


def test_a_slow_burn_has_a_cause_while_its_alert_is_open():
    watched = Watched(log(some(0.07, wait=5), seconds=1_500))
    assert watched.at(0) == []
    (finding,) = watched.at(800, [AlertKey("burn", "ticket", "latency")])
    assert finding.cause == "queueing"


def test_two_troubles_get_two_findings():
    def change(row, _):
        row.update(tpot=0.08, outcome=Outcome.OOM if row["luck"] < 0.1 else Outcome.OK)

    found = Watched(log(change)).at(120)
    assert [(one.cause, one.objectives) for one in found] == [
        ("memory_pressure", ("availability",)),
        ("slow_decode", ("latency",)),
    ]


@pytest.mark.parametrize("seconds", [60, 120])
def test_a_surge_is_quoted_at_its_true_rate(seconds):
    calm, rush = log(some(0), per_second=2), log(some(1, wait=0), per_second=4, calm_seconds=0)
    both = Batch.joined([calm, rush])
    wait = np.clip((both.ts - ONSET) / 2, 0, 25)
    queued = {
        name: getattr(both, name) + wait
        for name in ("ts", "queue_wait_seconds", "ttft_seconds", "latency_seconds")
    }
    (finding,) = Watched(replace(both, **queued)).at(seconds)
    assert finding.evidence["arrivals_per_second"] == pytest.approx(6, rel=0.05)


def test_a_wait_of_next_to_nothing_is_not_spelled_out():
    (finding,) = Watched(log(some(1, wait=5), always=lambda row: row.update(wait=2e-5))).at(120)
    assert "in the queue (usually under 1 ms)" in finding.summary


def test_an_alert_in_a_burns_first_seconds_gets_its_true_share():
    watched = Watched(log(some(0.6, outcome=Outcome.ERROR), per_second=5))
    (finding,) = watched.at(10, [AlertKey("burn", "page", "availability")])
    assert finding.evidence["bad_ratio"] == pytest.approx(0.6, abs=0.15)
