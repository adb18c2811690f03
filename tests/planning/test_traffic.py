"""What `inferslo plan` learns from logs, an agent's state and load tests, and what it will not guess."""

import json
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from inferslo.catalogue import gpu
from inferslo.ledger.sample_cells import Rollup
from inferslo.records import Sample
from inferslo.units import DAY, HOUR
from tests.support.model_endpoint import model_endpoint
from tests.support.needs import ROOT
from tests.support.plans import COPILOT, FRONTIER, SMALL, arguments, check_sums, planned
from tests.support.traffic import NOON, line, lines

SIZE = {"input_tokens": 1000, "output_tokens": 200}
HOURLY = lines(360, NOON, HOUR, **SIZE)


@pytest.fixture
def of_log(cli):
    def plan(text, *words):
        Path("a.log").write_text(text)
        return planned(cli, "a.log", *words)

    return plan


def test_office_hours_are_found_whenever_the_log_ends(of_log):
    days = "".join(lines(480, NOON - 3 * HOUR + day * DAY, 8 * HOUR, **SIZE) for day in range(3))
    plan = of_log(days, SMALL)

    assert plan["figure"]["hours_per_day"] == (8, "measured")
    assert plan["volume"]["requests_per_day"] == pytest.approx(480, 1e-3)
    assert "The rest of the week is taken to be the same" in plan["says"]
    assert of_log(days, SMALL, "--hours-per-day 4")["volume"] == pytest.approx(plan["volume"], 1e-3)


@pytest.mark.parametrize(("written", "usd_per_thousand"), [(0, 4.65), (400, 4.95)])
def test_the_apis_bill_includes_cache_writes(of_log, written, usd_per_thousand):
    usage = SIZE | {"cached_input_tokens": 500, "cache_write_tokens": written}
    plan = of_log(lines(360, NOON, HOUR, provider="anthropic", model="claude-sonnet-4-5", **usage))

    assert plan["option"]["api"]["usd_per_thousand_requests"] == pytest.approx(usd_per_thousand, 1e-3)


def test_retries_add_no_traffic(of_log):
    def attempts(status):
        calls = ({"ts": NOON + 10 * call + (status == 200), "call_id": f"c{call}"} for call in range(360))
        return "".join(json.dumps(call | SIZE | {"status": status}) + "\n" for call in calls)

    plan = of_log(attempts(500) + attempts(200), SMALL)

    assert plan["volume"]["requests_per_day"] == pytest.approx(8640, 1e-2)


def test_the_burst_is_the_busiest_minute_and_keeps_its_shape_at_a_stated_rate(of_log):
    log = HOURLY + lines(114, NOON + 600, 59, **SIZE)
    seen, scaled = of_log(log)["figure"], of_log(log, "--rate 10")["figure"]

    assert seen["burst"] == (2, "measured")
    assert scaled["burst"][0] == pytest.approx(10 * 2 / seen["rate"][0], 1e-3)


def test_a_log_without_statuses_gets_no_notice_about_objectives(cli):
    Path("a.log").write_text(lines(360, NOON, HOUR, status=None, **SIZE))
    assert "no status" in cli("report", "a.log").err
    result = cli("plan", "a.log")
    assert (result.code, result.err) == (0, "")


def test_noise_in_a_log_does_not_dilute_its_traffic(of_log):
    noise = line(NOON - 20 * DAY, **SIZE) + lines(500, NOON, HOUR, route="/wp-admin", status=404)
    clean, noisy = of_log(HOURLY), of_log(noise + HOURLY)

    assert noisy["volume"] == pytest.approx(clean["volume"], 0.01)
    assert "Left out as days apart from the rest: 1 request." in noisy["says"]


def test_requests_without_tokens_or_times_are_not_taken_as_zero(of_log):
    plan = of_log(HOURLY + lines(360, NOON, HOUR) + line(**SIZE) * 720)

    assert plan["figure"]["input_tokens"] == (1000, "measured")
    assert plan["figure"]["rate"][0] == pytest.approx(0.4, 0.01)
    assert "Only 75% of requests state input_tokens" in plan["says"]


@pytest.mark.parametrize(
    ("log", "says", "remedy"),
    [
        (lines(5, NOON, DAY, **SIZE), "the traffic has 5;", "--rate 1"),
        (line(**SIZE) * 100, "no request has a time", "--tokens-per-day 5M"),
        (lines(100, NOON, 0, **SIZE), "says nothing about a day", "--rate 1"),
        (lines(300, NOON, 300, **SIZE), "if its 1 requests/s are typical", "--hours-per-day 8"),
        (lines(100, NOON, DAY), "size of a request is unknown", "--input-tokens 9 --output-tokens 9"),
        (lines(100, NOON, DAY, input_tokens=9), "state --output-tokens", "--output-tokens 0"),
        (lines(100, NOON, DAY, status=404, **SIZE), "the traffic has 0;", COPILOT),
    ],
    ids=["few", "undated", "instant", "minutes", "no-tokens", "no-output", "all-invalid"],
)
def test_thin_data_says_what_is_missing_and_stating_it_is_enough(cli, of_log, log, says, remedy):
    plan = of_log(log)

    assert (plan["recommendation"], plan["flips"]) == (None, [])
    assert says in " ".join(plan["cannot_conclude"])
    for form in ("text", "html", "markdown"):
        result = cli("plan", "a.log", "--format", form)
        assert (result.code, "Cannot conclude" in result.out) == (0, True)
    assert of_log(log, remedy)["recommendation"] is not None


def test_without_a_volume_there_is_still_a_break_even(of_log):
    plan = of_log(lines(5, NOON, DAY, **SIZE), FRONTIER)

    assert (plan["volume"], plan["options"]) == (None, [])
    assert plan["break_even"][0]["requests_per_day"] > 10_000


def test_each_route_is_priced_as_its_own_model_with_its_cache(cli, of_log):
    Path("c.yaml").write_text(
        "cost: {prices: [{match: {model: own}, "
        "input_per_million: 2, cached_input_per_million: 1, output_per_million: 8}]}"
    )
    log = lines(360, NOON, HOUR, model="own", cached_input_tokens=250, **SIZE)
    log += lines(360, NOON, HOUR, route="/alias", model="gateway", cost_usd=0.01, **SIZE)
    plan = of_log(log, "-c c.yaml --rate 2")

    assert {item["name"]: item["usd"] for item in plan["option"]["api"]["items"]} == {
        "own input": pytest.approx(2.628 * 750 * 2),
        "own cached input": pytest.approx(2.628 * 250),
        "own output": pytest.approx(2.628 * 200 * 8),
        "gateway requests": 26_280,
    }
    assert plan["option"]["api"]["p95"]["origin"] == "measured"
    assert of_log(log, "--api-model gpt-4o")["option"]["api"]["p95"]["origin"] is None


def test_many_routes_are_joined_without_losing_traffic_or_a_ban(cli):
    Path("a.log").write_text("".join(lines(40 + n, NOON, HOUR, route=f"/r{n}", **SIZE) for n in range(30)))
    plan = check_sums(cli, "a.log", SMALL, "--private-route /r0")

    assert plan["figure"]["rate"][0] == pytest.approx(sum(range(40, 70)) / HOUR, 0.02)
    assert {"route": "/r0", "place": "gpu"} in plan["option"]["hybrid"]["routes"]


@pytest.mark.parametrize(
    ("model", "billions"),
    [
        ("meta/Llama-3.1-70B-Instruct", 70),
        ("qwen2.5:0.5b", 0.5),
        ("mixtral-8x7b", 56),
        ("qwen-7b-1m", 7),
        ("m", 8),
    ],
)
def test_the_size_of_a_model_is_read_from_its_name(of_log, model, billions):
    assert of_log(line(NOON, model=model))["figure"]["model_size"] == (billions, "assumed")


def test_an_agents_state_gives_the_same_plan_as_its_log(cli, stepped, of_log):
    agent = stepped(now=NOON + HOUR)
    agent.append(HOURLY)
    agent.step()
    from_state, from_log = planned(cli, "--state state", SMALL), of_log(HOURLY, SMALL)

    assert from_state["volume"] == pytest.approx(from_log["volume"], 0.01)
    assert from_state["recommendation"] == from_log["recommendation"] == "api"


def test_an_idle_gpu_is_flagged_from_the_ledger(cli, stepped):
    agent = stepped(now=NOON + HOUR)
    agent.append(HOURLY)
    agent.step()
    own, rollup = (("uuid", "GPU-1"),), Rollup()
    rollup.add([Sample(NOON + 90, gpu.INFO.name, (*own, ("index", "0"), ("name", "NVIDIA L4")), 1)])
    rollup.add([Sample(NOON + 90, gpu.UTILIZATION.name, own, 0.04)])
    agent.engine.ledger.samples.add(rollup.take())
    plan = planned(cli, "--state state")

    assert {"name": "0 (NVIDIA L4)", "mean_utilization": 0.04, "origin": "measured"} in plan["idle_gpus"]
    assert plan["figure"]["served_by"] == ("1 × l4", "assumed")


def test_an_idle_gpu_is_flagged_from_a_real_recording(cli):
    text = cli("plan", *COPILOT.split(), "--gpu-csv", ROOT / "tests/cli/gpu/h100.csv").out
    assert "GPU 0 (NVIDIA H100 80GB HBM3) is mostly idle: it was busy 21%" in text


def test_traffic_that_met_the_target_shows_the_least_a_machine_can_do(of_log):
    log, served = lines(3600, NOON, 900, **SIZE), "--served-by l4 --served-replicas 2 --hours-per-day 24"
    met, missed = (
        of_log(log, served, "--gpu l4 --p95", target)["option"]["gpu"] for target in ("1s", "100ms")
    )

    assert met["pools"][0]["capacity_requests_per_second"] == pytest.approx(2, 0.01)
    assert (met["pools"][0]["capacity_origin"], met["p95"]["verdict"]) == ("measured", "likely")
    assert missed["pools"][0]["capacity_origin"] == "assumed"


def test_a_load_test_sets_the_capacity_and_scales_with_the_size_of_requests(cli):
    Path("c.yaml").write_text(
        "objectives: [{name: quick, kind: goodput, target: 95%, limits: {latency: 5m}}]"
    )
    with model_endpoint() as endpoint:
        flags = ["--rate", 100, "--duration", "400ms", "-c", "c.yaml", "--format", "json"]
        result = cli("loadtest", f"{endpoint.url}/v1", *flags).json()
    Path("l4.json").write_text(json.dumps(result), "utf-16")
    tested = result["capacity"]["throughput"]

    def gpu(times):
        size = f"--input-tokens {tested['mean_input_tokens'] * times} --output-tokens {2 * times}"
        plan = check_sums(cli, "--rate 1 --gpu l4 --loadtest l4=l4.json --p95 1h", size, SMALL)
        assert "l4.json never reached the limit" in plan["says"]
        return plan["option"]["gpu"]

    same, larger = gpu(1), gpu(10)
    assert (same["pools"][0]["capacity_origin"], same["p95"]["origin"]) == ("measured", "measured")
    for option, times in ((same, 1), (larger, 10)):
        capacity = option["pools"][0]["capacity_requests_per_second"]
        assert capacity == pytest.approx(tested["goodput_per_second"] / times, 0.002)
    assert (
        planned(cli, COPILOT, "--loadtest api=l4.json --p95 1h")["option"]["api"]["p95"]["verdict"]
        == "likely"
    )

    result["capacity"] |= {"result": "none_met", "step": None, "summary": "Too slow."}
    Path("l4.json").write_text(json.dumps(result))
    assert (
        "l4.json shows no capacity, so it was not used"
        in planned(cli, COPILOT, "--loadtest l4=l4.json")["says"]
    )
    assert "not a load test's result" in cli("plan", "--rate", 1, "--loadtest", "l4=c.yaml").err


def test_names_from_a_log_stay_text(cli):
    names = ["<script>alert(1)</script>", "=cmd()", "[bold]x[/nope]", "\x1b[2Jwipe"]
    Path("a.log").write_text("".join(lines(40, NOON, HOUR, route=name, **SIZE) for name in names))

    def shown(form):
        return cli("plan", *arguments(["a.log", SMALL, "--private-route =cmd() --format", form])).out

    text, page = shown("text"), shown("html")
    assert all(name in text for name in [*names[:3], r"\x1b[2Jwipe"])
    assert "&lt;script&gt;alert(1)" in page
    assert page.count("<svg") > 1
    for form in (page, MarkdownIt().enable("table").render(shown("markdown"))):
        assert "<script>" not in form
        assert "\x1b" not in form + text


def test_embeddings_are_not_given_the_replies_of_other_routes(of_log):
    embeddings = lines(360, NOON, HOUR, route="/index", model="text-embedding-3-small", input_tokens=400)
    plan = of_log(HOURLY + embeddings)
    (route,) = (route for route in plan["routes"] if route["input_tokens"] == 400)

    assert (route["output_tokens"], route["api_model"]) == (0, "openai/text-embedding-3-small")
    assert "of requests state" not in plan["says"]
    assert of_log(embeddings)["recommendation"] == "api"


def test_a_nightly_job_has_the_day_to_finish_however_soon_it_was_done(of_log):
    nights = [lines(500, NOON + day * DAY, 3000, input_tokens=1800, output_tokens=200) for day in range(7)]
    job = "--workload batch --third-parties banned"
    plan, hurried = of_log("".join(nights), job), of_log("".join(nights), job, "--hours-per-day 1")

    assert (plan["recommendation"], plan["figure"]["hours_per_day"]) == ("cpu", (24, "assumed"))
    assert plan["volume"]["tokens_per_day"] == pytest.approx(1e6, 1e-3)
    assert hurried["recommendation"] == "gpu"
    (hours,) = (flip["flips_at"] for flip in hurried["flips"] if flip["assumption"] == "hours_per_day")
    assert of_log("".join(nights), job, f"--hours-per-day {hours}")["recommendation"] == "cpu"
    assert "the day's whole job, state --tokens-per-day 1M." in of_log(nights[0], job)["says"]
    assert of_log(nights[0], job, "--tokens-per-day 1M")["recommendation"] == "cpu"
