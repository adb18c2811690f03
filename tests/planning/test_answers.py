"""`inferslo plan` picks the expected side, and its sums hold."""

import pytest

from inferslo.config.cost import HardwareEntry
from tests.support.needs import reference_data
from tests.support.plans import COPILOT, FRONTIER, NIGHTLY, SMALL, arguments, check_sums, planned
from tests.support.traffic import NOON

BUSY = "--rate 5 --input-tokens 1000 --output-tokens 200"


@pytest.fixture(autouse=True)
def _list_prices_of_march_2026(monkeypatch):
    monkeypatch.setattr("inferslo.cli.plan.time", type("Clock", (), {"time": staticmethod(lambda: NOON)}))


def test_a_support_copilot_belongs_on_an_api(cli):
    plan = check_sums(cli, COPILOT, "--api-model gpt-4o-mini")

    assert plan["recommendation"] == "api"
    assert plan["option"]["api"]["usd_per_month"] == round(175_200 * (1500 * 0.15 + 300 * 0.6) / 1e6, 2)
    assert plan["figure"]["api_model"] == ("openai/gpt-4o-mini", "listed")
    assert [(gpu["name"], gpu["origin"]) for gpu in plan["idle_gpus"]] == [("l4", "calculated")]
    assert cli("plan", *COPILOT.split()).out.startswith("Use a hosted API: about $71 a month, against $3,971")


def test_the_azure_trace_against_a_frontier_model_belongs_on_gpus(cli):
    trace = reference_data("azure-llm-2023/AzureLLMInferenceTrace_conv.csv")
    plan = check_sums(cli, trace, "--api-model gpt-4o")

    assert plan["recommendation"] == "gpu"
    assert plan["figure"]["rate"] == (pytest.approx(19_366 / 3501.7, 1e-3), "measured")
    assert plan["figure"]["input_tokens"] == (round(22_361_870 / 19_366), "measured")
    assert "Only 58.4 min of traffic was seen. It is taken as steady" in plan["says"]
    assert "far smaller than a frontier model" in plan["says"]
    assert planned(cli, trace, "--api-model gpt-4o --p95 3s")["recommendation"] == "gpu"
    assert planned(cli, trace)["recommendation"] == "api"


def test_a_nightly_job_that_may_not_leave_the_premises_belongs_on_cpus(cli):
    plan = check_sums(cli, NIGHTLY)

    assert plan["recommendation"] == "cpu"
    assert plan["volume"]["tokens_per_day"] == 1_000_000
    api = plan["option"]["api"]
    assert "third party" in api["ruled_out"]
    assert api["usd_per_month"] < plan["option"]["cpu"]["usd_per_month"]
    assert planned(cli, NIGHTLY, "--hours-per-day 0.5")["recommendation"] == "gpu"


def test_prompts_take_machine_time_too(cli):
    short, long = (
        planned(cli, BUSY, f"--input-tokens {n}")["option"]["gpu"]["pools"][0] for n in (100, 20_000)
    )
    assert long["replicas"] > 3 * short["replicas"]


@pytest.mark.parametrize(
    ("flags", "factors"),
    [
        ("--purchase spot", [730, 0.9, 0.4]),
        ("--purchase committed --discount 25%", [730, 0.9, 0.75]),
        ("--no-always-on --usd-per-hour l4=$1.05", [243.3333, 1.05]),
    ],
)
def test_how_machines_are_bought_is_in_the_bill(cli, flags, factors):
    plan = check_sums(
        cli, COPILOT, SMALL, "--gpu l4 --engineering-hours 5 --engineering-usd-per-hour 80", flags
    )
    machines, engineering = plan["option"]["gpu"]["items"]

    assert [factor["value"] for factor in machines["factors"]] == [3, *factors]
    assert engineering["usd"] == 400


def test_the_break_even_is_the_first_volume_at_which_gpus_cost_less(cli):
    crossing = planned(cli, BUSY, FRONTIER)["break_even"][0]

    def saving(requests_per_day):
        option = planned(cli, BUSY, FRONTIER, f"--rate {requests_per_day / 86_400}")["option"]
        return option["api"]["usd_per_month"] - option["gpu"]["usd_per_month"]

    volume = crossing["requests_per_day"]
    assert saving(volume) >= 0
    assert all(saving(less) < 0 for less in (volume - 1, volume * 0.9, volume * 0.5))
    assert crossing["tokens_per_day"] == volume * 1200


def test_gpus_that_cost_more_a_request_never_break_even(cli):
    plan = planned(cli, COPILOT, SMALL)
    crossing = plan["break_even"][0]

    assert crossing["requests_per_day"] is None
    assert crossing["usd_per_request_at_scale"] > crossing["api_usd_per_request"] == 0.000405
    assert all(point["gpu_usd"] > point["api_usd"] for point in plan["curve"])


def test_each_flip_changes_the_answer_there_and_not_just_before(cli):
    def stating(name, value):
        name, _, machine = name.partition(":")
        if name == "api_price_factor":
            return f"--api-input-per-million {2.5 * value} --api-output-per-million {10 * value}"
        return f"--{name.replace('_', '-')} {machine}{'=' * bool(machine)}{value}"

    base = (BUSY, FRONTIER, "--gpu l4")
    plan = planned(cli, *base)
    flips = {flip["assumption"]: flip for flip in plan["flips"]}

    assert plan["recommendation"] == "gpu"
    for name in ("api_price_factor", "rate", "burst", "engineering_hours", "usd_per_hour:l4", "capacity:l4"):
        now, then = flips[name]["now"], flips[name]["flips_at"]
        assert planned(cli, *base, stating(name, then))["recommendation"] == flips[name]["recommendation"]
        before = then * (0.98 if then > now else 1.02)
        assert planned(cli, *base, stating(name, before))["recommendation"] == "gpu"


def test_a_cheaper_option_that_would_miss_the_target_is_passed_over(cli):
    verdicts = {}
    for target in ("10s", "3s", "1s"):
        plan = planned(cli, BUSY, FRONTIER, "--p95", target)
        verdicts[target] = (plan["option"]["gpu"]["p95"]["verdict"], plan["recommendation"])

    assert verdicts == {"10s": ("likely", "gpu"), "3s": ("uncertain", "gpu"), "1s": ("unlikely", "api")}
    assert plan["option"]["api"]["p95"]["verdict"] == "unknown"
    assert "Whether the p95 target holds is unknown" in plan["says"]


def test_a_ban_rules_out_the_api_even_when_nothing_else_is_fast_enough(cli):
    plan = planned(cli, COPILOT, SMALL, "--third-parties banned --p95 1s")

    assert plan["recommendation"] == "gpu"
    assert "No option is likely to hold the p95 target" in plan["says"]


def test_a_large_model_needs_a_price_from_the_user(cli):
    unpriced = planned(cli, BUSY, FRONTIER, "--model-size 70B")
    priced = planned(cli, BUSY, FRONTIER, "--model-size 70B --usd-per-hour H100=2.10")

    assert unpriced["option"]["gpu"]["usd_per_month"] is None
    assert "GPUs were not compared: there is no price for a100 or h100" in unpriced["says"]
    (pool,) = priced["option"]["gpu"]["pools"]
    assert (pool["machine"], pool["price_origin"], pool["capacity_origin"]) == ("h100", "stated", "assumed")
    banned = planned(cli, BUSY, "--model-size 70B --third-parties banned")
    assert banned["recommendation"] is None
    assert "--usd-per-hour a100=USD" in banned["says"]


def test_a_classifier_is_planned_by_the_request(cli):
    plan = planned(cli, "--rate 40 --model-size 110M --capacity cpu-8=60 --api-per-request 0.0001")

    assert (plan["recommendation"], plan["cannot_conclude"]) == ("cpu", [])
    assert plan["option"]["cpu"]["pools"][0]["replicas"] == 3
    assert plan["option"]["api"]["usd_per_month"] == 40 * 3600 * 730 / 10_000
    assert [rule["favours"] for rule in plan["rules_of_thumb"] if rule["applies"]] == ["gpu", "cpu"]


def test_a_rule_of_thumb_that_disagrees_is_shown_and_not_followed(cli):
    text = cli("plan", *arguments([BUSY, SMALL])).out

    assert text.startswith("Use a hosted API")
    assert "steady tokens a day: GPUs. Applies here, and the arithmetic says otherwise." in text


ROUTES = """plan:
  routes:
    - {name: /legal, rate: 1, input_tokens: 1000, output_tokens: 200, api_model: gpt-4o}
    - {name: /chat, rate: 6, input_tokens: 1000, output_tokens: 200, api_model: gpt-4o-mini}
    - {name: /index, rate: 0.01, input_tokens: 2000, output_tokens: 20, workload: batch}
"""


def places(plan):
    return {one["route"]: one["place"] for one in plan["option"]["hybrid"]["routes"]}


def test_a_hybrid_hosts_the_dear_route_and_leaves_the_cheap_one(cli, tmp_path):
    (tmp_path / "c.yaml").write_text(ROUTES)
    plan = check_sums(cli, "-c c.yaml")

    assert plan["recommendation"] == "hybrid"
    assert (places(plan)["/legal"], places(plan)["/chat"]) == ("gpu", "api")
    assert places(planned(cli, "-c c.yaml --private-route /chat"))["/chat"] == "gpu"


def test_a_route_of_long_requests_is_not_hidden_by_many_short_ones(cli, tmp_path):
    def verdict(rate):
        (tmp_path / "c.yaml").write_text(f"""plan:
  routes:
    - {{name: /short, rate: 10, input_tokens: 100, output_tokens: 10}}
    - {{name: /long, rate: {rate}, input_tokens: 4000, output_tokens: 800}}
""")
        return planned(cli, "-c c.yaml --p95 5s")["option"]["gpu"]["p95"]["verdict"]

    assert (verdict(0.1), verdict(1)) == ("likely", "unlikely")


def test_under_a_ban_a_hybrid_has_no_api_part(cli, tmp_path):
    (tmp_path / "c.yaml").write_text(ROUTES)
    plan = check_sums(cli, "-c c.yaml --third-parties banned")

    assert places(plan) == {"/legal": "gpu", "/chat": "gpu", "/index": "cpu"}


def test_flags_beat_the_file_and_own_prices_beat_the_list(cli, tmp_path):
    (tmp_path / "c.yaml").write_text("""
sources: [not-written-yet.log]
objectives: [{name: quick, kind: latency, target: 95%, limits: {latency: 8s}}]
cost:
  prices: [{match: {model: gpt-4o}, input_per_million: 1, output_per_million: 2}]
  hardware: [{name: H100, usd_per_hour: 2}]
plan: {tokens_per_day: 5M, input_tokens: "1,500", output_tokens: 500, api_model: gpt-4o, api_discount: 50%}
""")
    plan = check_sums(cli, "-c c.yaml --rate 1 --gpu h100")

    assert plan["option"]["gpu"]["pools"][0]["usd_per_hour"] == 2

    assert plan["option"]["api"]["usd_per_month"] == 2_628_000 * (1500 * 1 + 500 * 2) / 1e6 / 2
    assert (plan["figure"]["api_model"][1], plan["figure"]["p95_seconds"][0]) == ("stated", 8)


def test_the_catalogue_can_be_printed_edited_and_passed_back(cli, tmp_path):
    printed = cli("plan", "--print-catalogue").out
    edited = printed.replace("[0.70, 1.10]", "0.25").replace("date: 2026-12-25", "date: 2024-01-02")
    (tmp_path / "mine.yaml").write_text(edited)
    plan = planned(cli, COPILOT, "--catalogue mine.yaml")

    assert plan["option"]["gpu"]["pools"][0]["usd_per_hour"] == 0.25
    assert "The catalogue dates from 2024-01-02" in plan["says"]
    (tmp_path / "mine.yaml").write_text(printed.replace("[0.70, 1.10]", "cheap"))
    line = printed[: printed.index("[0.70")].count("\n") + 1
    assert (
        f"mine.yaml:{line}: machines[1].usd_per_hour"
        in cli("plan", "--rate", 1, "--catalogue", "mine.yaml").err
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "there is no traffic to plan for; name a log"),
        ("--rate fast", "--rate: write a number from 0.000001 to 1,000,000"),
        ("--rate nan", "--rate: write a number"),
        ("--rate 1 --hours-per-day 25", "--hours-per-day: write a number"),
        ("--rate 1 --tokens-per-day 5M", "both give the volume"),
        ("--rate 2 --burst 1", "is under the sustained 2"),
        ("--rate 1 --p95 3", "3 has no unit"),
        ("--rate 1 --discount 100%", "--discount: must be under 100%"),
        ("--rate 1 --workload bach", "did you mean batch?"),
        ("--rate 1 --gpu a10", "did you mean a10g?"),
        ("--rate 1 --usd-per-hour 3", "name the machine too"),
        ("--rate 1 --api-model nonesuch", "no price is known for nonesuch"),
        ("--rate 1 --api-input-per-million 1", "half a price"),
        ("--rate 1 --private-route /x", "no traffic has the route /x"),
        ("--rate 1 --input-tokens 0 --output-tokens 0", "no tokens at all"),
        ("--rate 1 --purchase committed --no-always-on", "paid for all day"),
        ("--rate 1 --loadtest l4=missing.json", "missing.json: No such file"),
        ("--rate 1 --catalogue missing.yaml", "the path given to --catalogue"),
        ("--state nowhere", "there is no ledger here"),
    ],
)
def test_unusable_figures_are_refused_with_the_fix(cli, flags, message):
    result = cli("plan", *flags.split())
    assert (result.code, result.out) == (2, "")
    assert message in result.err


def test_a_month_of_hardware_costs_the_same_in_a_plan_and_under_cost(cli):
    machines = planned(cli, COPILOT, SMALL, "--gpu l4 --usd-per-hour l4=1")["option"]["gpu"]["items"][0]
    hardware = HardwareEntry(name="l4", usd_per_hour=0, operations_usd_per_month=machines["usd"]).build()
    assert hardware.usd_per_hour == machines["factors"][0]["value"]


def test_figures_may_be_written_with_their_units(cli):
    spoken = "--rate 0.2/s --burst 1rps --hours-per-day 8h --input-tokens 1500tokens --output-tokens 300"
    assert planned(cli, spoken, SMALL) == planned(cli, COPILOT, "--burst 1", SMALL)


def test_gpus_that_are_too_slow_point_to_the_faster_ones_without_a_price(cli):
    plan = planned(cli, BUSY, FRONTIER, "--p95 1s")

    assert plan["recommendation"] == "api"
    assert "a100 and h100 may be fast enough, but had no price to compare" in plan["says"]
    assert planned(cli, BUSY, FRONTIER, "--p95 1s --usd-per-hour h100=3")["recommendation"] == "gpu"


def test_an_answer_that_rests_on_the_catalogue_says_that_batching_is_left_out(cli):
    assert "for one request at a time; a server that batches" in planned(cli, BUSY, SMALL)["says"]


def test_a_ban_is_among_the_rules_of_thumb(cli):
    assert "rules out the API, whatever it costs. Applies here.\n" in cli("plan", *NIGHTLY.split()).out
