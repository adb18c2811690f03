import pytest

from inferslo.records import Batch, Outcome, Request
from inferslo.slo.judge import judge
from inferslo.slo.objective import Limit, Objective

LATENCY = (Limit("latency", 3.0),)


def verdict(kind, limits=(), objective=None, **request):
    verdicts = judge(
        Objective(name="o", kind=kind, target=0.9, limits=limits, **objective or {}),
        Batch.of([Request(**request)]),
    )
    assert not (verdicts.bad & ~verdicts.judged).any()
    return "not judged" if not verdicts.judged[0] else "bad" if verdicts.bad[0] else "good"


@pytest.mark.parametrize(
    ("outcome", "seconds", "availability", "latency", "goodput"),
    [
        (Outcome.OK, 3.0, "good", "good", "good"),
        (Outcome.OK, 3.001, "good", "bad", "bad"),
        (Outcome.OK, None, "good", "not judged", "good"),
        (Outcome.ERROR, 0.1, "bad", "not judged", "bad"),
        (Outcome.OOM, None, "bad", "not judged", "bad"),
        (Outcome.OVERLOADED, 0.0, "bad", "not judged", "bad"),
        (Outcome.TIMEOUT, 30.0, "bad", "bad", "bad"),
        (Outcome.CANCELLED, 1.0, "not judged", "not judged", "not judged"),
        (Outcome.CANCELLED, 9.0, "not judged", "bad", "bad"),
        (Outcome.INVALID, 9.0, "not judged", "not judged", "not judged"),
    ],
)
def test_each_kind_judges_each_outcome(outcome, seconds, availability, latency, goodput):
    request = {"outcome": outcome, "latency_seconds": seconds}
    assert verdict("availability", **request) == availability
    assert verdict("latency", LATENCY, **request) == latency
    assert verdict("goodput", LATENCY, **request) == goodput


def test_an_objective_chooses_which_outcomes_are_bad():
    chosen = {"bad_outcomes": (Outcome.CANCELLED,)}
    assert verdict("availability", objective=chosen, outcome=Outcome.CANCELLED) == "bad"
    assert verdict("availability", objective=chosen, outcome=Outcome.OVERLOADED) == "not judged"


@pytest.mark.parametrize(
    ("tokens", "latency", "expected"),
    [
        (21, 1.3, "good"),
        (21, 1.301, "bad"),
        (1, 60.0, "good"),
        (0, 60.0, "not judged"),
        (None, 1.0, "not judged"),
    ],
)
def test_tpot_is_inclusive_and_one_token_passes(tokens, latency, expected):
    request = {"output_tokens": tokens, "ttft_seconds": 0.3, "latency_seconds": latency}
    assert verdict("latency", (Limit("tpot", 0.05),), **request) == expected


def test_a_failure_without_a_token_is_judged_on_ttft_by_its_latency():
    ttft, gave_up = (Limit("ttft", 0.8),), {"outcome": Outcome.CANCELLED, "latency_seconds": 5.0}
    assert verdict("latency", ttft, **gave_up) == "bad"
    assert verdict("latency", ttft, **gave_up, output_tokens=0) == "bad"
    assert verdict("latency", ttft, **gave_up, output_tokens=7) == "not judged"
    assert verdict("latency", ttft, **gave_up, ttft_seconds=0.2) == "not judged"
    assert verdict("latency", ttft, latency_seconds=5.0) == "not judged"


def test_a_limit_grows_with_token_counts():
    limits = (Limit("latency", 1.0, seconds_per_input_token=0.001, seconds_per_output_token=0.02),)
    tokens = {"input_tokens": 1000, "output_tokens": 100}
    assert verdict("latency", limits, **tokens, latency_seconds=4.0) == "good"
    assert verdict("latency", limits, **tokens, latency_seconds=4.01) == "bad"
    assert verdict("latency", limits, input_tokens=1000, latency_seconds=0.1) == "not judged"
    assert (
        verdict("latency", limits, outcome=Outcome.TIMEOUT, input_tokens=1000, latency_seconds=2.1) == "bad"
    )


def test_a_missing_measure_is_skipped_and_reported():
    objective = Objective(name="o", kind="goodput", target=0.9, limits=(*LATENCY, Limit("ttft", 0.8)))
    verdicts = judge(
        objective, Batch.of([Request(latency_seconds=1), Request(latency_seconds=4, ttft_seconds=0.1)])
    )
    assert verdicts.bad.tolist() == [False, True]
    assert {name: rows.tolist() for name, rows in verdicts.unmeasured.items()} == {
        "latency": [False, False],
        "ttft": [True, False],
    }


@pytest.mark.parametrize(
    ("pattern", "model", "matches"),
    [
        ("llama", "llama", True),
        ("llama", "llama-8b", False),
        ("llama*", "llama-8b", True),
        ("*-8b*q4", "llama-8b-q4", True),
        ("ab*ba", "aba", False),
        ("sonnet[1m]", "sonnet[1m]", True),
        ("llama", None, False),
    ],
)
def test_match(pattern, model, matches):
    found = verdict("availability", objective={"match": (("model", ("x", pattern)),)}, model=model)
    assert found == ("good" if matches else "not judged")


def test_probes_and_real_traffic_never_mix():
    real = Objective(name="o", kind="availability", target=0.9)
    probes = Objective(name="p", kind="availability", target=0.9, synthetic=True)
    batch = Batch.of([Request()], synthetic=True)
    assert (judge(real, batch).judged.any(), judge(probes, batch).judged.any()) == (False, True)
