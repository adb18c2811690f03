"""What a report says that files cost."""

import random
from datetime import UTC, datetime

import pytest

from inferslo.reports.cost import UNUSED
from inferslo.units import HOUR
from tests.support.traffic import NOON, line, lines

L4 = "cost: {hardware: [{name: l4, usd_per_hour: 2, match: {model: m}}]}"
USED = {"input_tokens": 900, "output_tokens": 100}


@pytest.fixture
def cost(cli, tmp_path):
    def report(log, config="service: inference", *flags):
        (tmp_path / "r.log").write_text(log)
        (tmp_path / "c.yaml").write_text(config)
        return cli("report", "r.log", "--config", "c.yaml", "--format", "json", *flags).json()["cost"]

    return report


def by(shares, field="usd"):
    return {share["name"]: share[field] for share in shares}


def test_what_has_no_price_is_counted_with_its_reason_and_is_not_zero(cost):
    found = cost(lines(3, NOON, **USED) + lines(2, NOON, provider="openai", model="gpt-4o"))
    assert (found["usd"], found["unpriced_requests"], found["usd_per_thousand_requests"]) == (None, 5, None)
    assert [(each["model"], each["requests"]) for each in found["unpriced"]] == [("m", 3), ("gpt-4o", 2)]
    assert "cost.hardware" in found["unpriced"][0]["why"]
    assert "input_tokens" in found["unpriced"][1]["why"]
    assert found["by_tenant"] == []


def test_rates_divide_by_the_priced_requests_alone(cost):
    log = lines(5, NOON, cost_usd=0.1, **USED) + lines(100, NOON, **USED) + line(NOON, cost_usd=0.1)
    for fields in ({"status": 500}, {"status": 400}, {"status": 499}, {"latency_ms": 9000}):
        log += line(NOON, cost_usd=0.1, **USED, **fields)
    assert {
        "usd": 1,
        "unpriced_requests": 100,
        "hardware_usd": None,
        "failed_usd": 0.2,
        "cancelled_usd": 0.1,
        "usd_per_million_tokens": 100,
        "usd_per_thousand_requests": 100,
        "usd_per_thousand_good_requests": round(1000 / 6, 9),
    }.items() <= cost(log).items()


def test_hardware_is_paid_from_the_first_request_to_the_last_and_shared_by_time_in_service(cost):
    log = line(NOON, latency_ms=0) + line(NOON + 600, latency_ms=600_000, route="/a", tenant="x")
    log += line(NOON + 900, latency_ms=900_000, queue_wait_ms=600_000, route="/b", status=504)
    log += line(NOON + HOUR, latency_ms=300_000, route="/a", tenant="y")
    found = cost(log, L4)
    assert found["hardware"] == [
        {"name": "l4", "usd_per_hour": 2, "hours": 1, "usd": 2, "idle_usd": pytest.approx(2 * 40 / 60)}
    ]
    assert by(found["by_route"]) == {"/a": 1.5, "/b": 0.5, "/chat": 0}
    assert by(found["by_tenant"]) == {"x": 1, "y": 0.5, None: 0.5}
    assert found["failed_usd"] == pytest.approx((2 - found["idle_usd"]) / 4)
    assert (found["usd"], found["metered_usd"], found["unpriced_requests"]) == (2, None, 0)


def test_every_machine_and_monthly_overhead_is_in_the_hourly_price(cost):
    extras = "storage_usd_per_month: 73, network_usd_per_month: 146, operations_usd_per_month: '$1,460'"
    config = f"cost: {{hardware: [{{name: l4, usd_per_hour: 0.5, count: 3, {extras}}}]}}"
    assert cost(line(NOON) + line(NOON + 2 * HOUR), config)["usd"] == pytest.approx(2 * (1.5 + 2.3))


def test_idle_time_is_fair_to_short_requests_with_whole_second_times_in_any_order(cost):
    log = lines(3601, NOON, 3601, latency_ms=100).splitlines(keepends=True)
    random.Random(1).shuffle(log)
    assert cost("".join(log), L4)["idle_usd"] == pytest.approx(2 * 0.9, rel=0.002)


def test_without_latencies_idle_time_is_unknown_and_tokens_share_the_hardware(cost):
    log = line(NOON, latency_ms=None, route="/a", input_tokens=3)
    found = cost(log + line(NOON + HOUR, latency_ms=None, route="/b", input_tokens=1), L4)
    assert (found["idle_usd"], by(found["by_route"])) == (None, {"/a": 1.5, "/b": 0.5})


def test_hardware_cannot_be_charged_for_a_log_without_times(cost):
    found = cost(line() * 3, L4)
    assert (found["usd"], found["unpriced_requests"], found["hardware"]) == (None, 3, [])
    assert [(each["requests"], "time" in each["why"]) for each in found["unpriced"]] == [(3, True)]


def test_shares_add_up_with_unused_hardware_and_more_tenants_than_are_kept(cost):
    config = """
        limits: {combinations: 5}
        cost:
          hardware:
            - {name: l4, usd_per_hour: 2, match: {model: m}}
            - {name: spare, usd_per_hour: 1, match: {model: none}}"""
    kinds = ({}, {"model": "gpt-4o", "provider": "openai"}, {"model": "unpriced"})
    log = [line(NOON + n * 72, route=f"/{n % 4}", tenant=f"t{n}", **kinds[n % 3], **USED) for n in range(101)]
    found = cost("".join(log), config)
    assert found["usd"] == pytest.approx(6 + 34 * 0.00325)
    for shares in (found["by_route"], found["by_model"], found["by_tenant"]):
        assert sum(usd or 0 for usd in by(shares).values()) == pytest.approx(found["usd"])
        assert sum(by(shares, "requests").values()) == 101
        assert sum(by(shares, "unpriced_requests").values()) == 33
        assert by(shares)[UNUSED] == 2
    assert by(found["by_tenant"], "requests")["other"] == 96


def test_endless_model_names_are_counted_in_a_bounded_list(cost):
    found = cost("".join(line(NOON, provider="openai", model=f"ft-{n}", **USED) for n in range(2000)))
    assert len(found["unpriced"]) == 101
    assert sum(each["requests"] for each in found["unpriced"]) == found["unpriced_requests"] == 2000


@pytest.mark.parametrize(("csv_minutes", "per_token"), [(60, 200 * 2 * HOUR / 61_000), (30, None)])
def test_saved_power_readings_give_energy_per_token_if_they_cover_the_log(
    cost, tmp_path, csv_minutes, per_token
):
    rows = [
        f"{datetime.fromtimestamp(NOON + minute * 60, UTC):%Y/%m/%d %H:%M:%S}.000, {gpu}, 200.00 W\n"
        for minute in range(-30, csv_minutes + 1)
        for gpu in (0, 1)
    ]
    (tmp_path / "gpu.csv").write_text("timestamp, index, power.draw [W]\n" + "".join(rows))
    log = lines(61, NOON, 61 * 60, **USED) + line(NOON, provider="openai", model="gpt-4o", **USED)
    found = cost(log, "service: inference", "--gpu-csv", "gpu.csv")
    assert found["energy_joules"] == 200 * 2 * csv_minutes * 60
    assert found["joules_per_token"] == pytest.approx(per_token)
