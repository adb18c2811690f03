"""Costs in the running agent: across restarts, price changes and period edges."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from inferslo.catalogue import cost as names
from inferslo.catalogue import gpu
from inferslo.ledger.sample_cells import Summary
from inferslo.reports.cost import cost_of, usd_over
from inferslo.slo.windows import Span, Window, minute_of
from inferslo.units import DAY, HOUR
from tests.support.traffic import NOON, line, lines


def hardware(usd_per_hour):
    return f"cost: {{hardware: [{{name: l4, usd_per_hour: {usd_per_hour}}}]}}"


def between(agent, start, stop):
    span, ledger, profile = Span(minute_of(start), minute_of(stop)), agent.engine.ledger, agent.engine.profile
    cost = cost_of(ledger, profile, span)
    assert usd_over(ledger, profile, [span]) == [pytest.approx(cost.usd)]
    return cost


def restart(agent, after, config=None):
    agent.close()
    agent.now += after
    agent.restart(config)


def test_hardware_costs_money_while_nothing_happens(stepped):
    agent = stepped(hardware(2))
    agent.step(3 * HOUR)
    assert {"usd": 6, "idle_usd": 6, "usd_per_thousand_requests": None}.items() <= agent.report()[
        "cost"
    ].items()
    assert agent.metrics().sum(names.HARDWARE.name, hardware="l4") == 6


def test_history_keeps_the_price_of_its_day(stepped):
    agent = stepped(hardware(2))
    agent.step(HOUR)
    restart(agent, 0, hardware(5))
    agent.step(HOUR)
    assert agent.metrics().sum(names.HARDWARE.name) == 7
    assert agent.metrics().sum(names.HARDWARE_PRICE.name) == 5
    restart(agent, 0, "service: inference")
    agent.append(line(agent.now + 600))
    agent.step(HOUR)
    hours = [between(agent, NOON + n * HOUR, NOON + (n + 1) * HOUR) for n in range(3)]
    assert [(hour.usd, hour.unpriced_requests) for hour in hours] == [(2, 0), (5, 0), (None, 1)]


def test_time_without_the_agent_is_charged_only_between_requests_or_for_a_restart(stepped, tmp_path):
    (tmp_path / "requests.log").write_text(line(NOON - 9 * HOUR) + line(NOON - 7 * HOUR))
    agent = stepped(hardware(1))
    agent.step(HOUR)
    assert agent.report()["cost"]["usd"] == 2 + 1
    restart(agent, 180)
    agent.step(HOUR - 180)
    assert agent.report()["cost"]["usd"] == 4
    agent.append(line(agent.now + DAY) + line(agent.now + DAY + 3 * HOUR))
    restart(agent, 2 * DAY)
    agent.step(HOUR)
    assert agent.report()["cost"]["usd"] == agent.metrics().sum(names.HARDWARE.name) == 4 + 3 + 1


def test_a_clock_that_is_set_back_charges_no_hour_twice(stepped):
    agent = stepped(hardware(1))
    agent.step(2 * HOUR)
    restart(agent, -HOUR)
    agent.step(60)
    agent.step(2 * HOUR - 60)
    assert agent.report()["cost"]["usd"] == 3


def test_the_counters_agree_with_the_report_and_outlast_a_restart(stepped):
    agent = stepped("cost: {hardware: [{name: l4, usd_per_hour: 1, match: {model: own}}]}")
    gpt = {"provider": "openai", "model": "gpt-4o", "input_tokens": 100_000, "output_tokens": 0}
    agent.append(lines(3, NOON, **gpt) + line(NOON, status=500, **gpt) + line(NOON))
    agent.append(line(NOON + 30, model="own", latency_ms=20_000))
    agent.step(60)
    restart(agent, 0)
    agent.append(line(NOON + 40, model="own", latency_ms=20_000))
    agent.step(60)
    metrics, cost = agent.metrics(), agent.report()["cost"]
    assert metrics.sum(names.METERED.name, model="gpt-4o") == cost["metered_usd"] == 1
    assert metrics.sum(names.FAILED.name) == cost["failed_usd"] == 0.25
    assert metrics.sum(names.UNPRICED.name, model="m") == cost["unpriced_requests"] == 1
    assert metrics.sum(names.METERED.name, model="m") is None
    assert metrics.sum(names.HARDWARE_BUSY.name) == 30
    assert cost["idle_usd"] == pytest.approx(90 / HOUR)


@pytest.mark.parametrize(
    ("zone", "day", "hours"),
    [
        ("Europe/Berlin", "2026-03-29", 23),
        ("America/New_York", "2026-11-01", 25),
        ("Asia/Kathmandu", "2026-03-29", 24),
    ],
)
def test_a_local_day_holds_its_own_requests_even_once_its_hours_are_joined(stepped, zone, day, hours):
    noon = datetime.fromisoformat(f"{day}T12:00").replace(tzinfo=ZoneInfo(zone)).timestamp()
    start, stop = (minute * 60 for minute in Window.of_calendar("day", zone).period(noon))
    agent = stepped(f"timezone: {zone}\n{hardware(1)}", now=start - DAY)
    agent.append(line(start - 1, route="/out", cost_usd=100) + line(stop, route="/out", cost_usd=100))
    agent.append(line(start, route="/in", cost_usd=1) + line(stop - 1, route="/in", cost_usd=2))
    for wait in (3 * DAY, 60 * DAY):
        agent.step(wait)
        cost = between(agent, start, stop)
        assert cost.usd == hours + 3
        assert [(each.name, each.requests, each.usd) for each in cost.by_route if each.requests] == [
            ("/in", 2, 3)
        ]
    assert len(list(agent.engine.ledger.costs.touching(Span(start // 60, stop // 60)))) == 1


def test_totals_are_exact_where_a_span_cuts_an_hour_and_shares_still_add_up(stepped):
    agent = stepped()
    agent.append(lines(6, NOON, route="/a", cost_usd=1) + lines(4, NOON, route="/b"))
    agent.append(lines(2, NOON + 1800, route="/b", cost_usd=5) + line(NOON + 1800))
    agent.step(HOUR)
    cost = between(agent, NOON + 1200, NOON + HOUR)
    assert (cost.usd, cost.unpriced_requests, cost.usd_per_thousand_requests) == (10, 1, 5000)
    assert sum(each.usd or 0 for each in cost.by_route) == pytest.approx(10)


def test_energy_is_divided_by_the_tokens_served_here_while_it_was_measured(stepped):
    agent = stepped(hardware(1))
    used = {"input_tokens": 900, "output_tokens": 100}
    agent.append(lines(50, NOON - DAY, **used) + lines(10, NOON, 600, **used))
    agent.append(line(NOON, provider="openai", model="gpt-4o", **used))
    agent.step(600)
    readings = {
        (gpu.ENERGY.name, (("uuid", "counts"),)): Summary(6, 6000, 1000, 1000),
        (gpu.POWER.name, (("uuid", "counts"),)): Summary(6, 6 * 999, 999, 999),
        (gpu.POWER.name, (("uuid", "does-not"),)): Summary(6, 6 * 50, 50, 50),
    }
    with agent.engine.transaction():
        agent.engine.ledger.samples.add({minute_of(NOON) + n: readings for n in range(10)})
    cost = agent.report()["cost"]
    assert (cost["energy_joules"], cost["joules_per_token"]) == (60_000 + 30_000, 9)
