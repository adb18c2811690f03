"""The fleet's pages for traffic that stops or is refused, under real promtool."""

import numpy as np
import pytest

from inferslo.catalogue.objectives import FIRING, MAINTENANCE
from inferslo.catalogue.requests import REQUESTS
from inferslo.catalogue.traffic import ONE_TENANT_REFUSED, SEEN_HEALTHY
from tests.support.rhythms import arrivals, at, office, silence_pages
from tests.support.rules import Bench

STOPPED, REFUSED = "InfersloTrafficStopped", "InfersloRequestsRefused"
SILENCE_ONLY = "alerting: {requests_refused: {severity: off}}"


def fleet(folder, config="service: chat", *, chart=False):
    bench = Bench(folder, config, chart=chart)
    bench.groups = [group for group in bench.groups if group["name"].endswith("-traffic")]
    return bench


def pod(bench, name, served, refused=0, start=0, route="/chat"):
    """Add an agent that counts so many requests in each minute from `start`."""
    agent = bench.agent(name, len(served) + 1, start)
    for outcome, counts in (("ok", served), ("invalid", np.broadcast_to(refused, len(served)))):
        agent.gauge(REQUESTS, np.cumsum([0, *counts]).tolist(), route=route, outcome=outcome)
    return agent


def expect_pages(bench, name, end, *spans):
    """Expect the alert to fire from each start up to its stop, and in no other minute."""
    alerts = f'ALERTS{{alertname="{name}", alertstate="firing", severity="page"}}'
    for start, stop in spans:
        bench.expect(int(stop) - 1, f"count_over_time({alerts}[{int(stop - start) * 60 - 1}s])", stop - start)
    bench.expect(end, f"count_over_time({alerts}[{end}m])", sum(b - a for a, b in spans) or None)
    bench.run()


def phases(*pairs):
    return np.repeat(pairs[1::2], pairs[::2])


@pytest.mark.parametrize("chart", [False, True])
def test_a_fleet_that_dies_with_its_agents_pages_until_new_pods_serve(tmp_path, chart):
    bench = fleet(tmp_path, chart=chart)
    for name in "ab":
        pod(bench, name, phases(40, 50))
    pod(bench, "c", phases(5, 0, 10, 100), start=120)
    expect_pages(bench, STOPPED, 135, (43, 126))


def test_replicas_that_are_each_sparse_make_a_busy_fleet(tmp_path):
    bench, random = fleet(tmp_path), np.random.default_rng(0)
    for name in range(30):
        pod(bench, str(name), arrivals(phases(40, 1, 10, 0), random)).gauge(SEEN_HEALTHY, 1)
    expect_pages(bench, STOPPED, 50, (43, 51))


def test_one_drained_replica_among_busy_ones_pages_no_one(tmp_path):
    bench = fleet(tmp_path)
    pod(bench, "busy", phases(60, 50))
    drained = pod(bench, "drained", phases(40, 50, 20, 0))
    drained.gauge(FIRING, [None] * 43 + [1] * 18, kind="traffic_stopped", severity="page")
    expect_pages(bench, STOPPED, 60)


def test_a_lone_replica_that_is_seen_healthy_after_its_drain_may_restart(tmp_path):
    bench = fleet(tmp_path)
    pod(bench, "a", phases(40, 50, 20, 0)).gauge(SEEN_HEALTHY, [1] * 44 + [0] * 17)
    expect_pages(bench, STOPPED, 60)


def test_maintenance_pages_only_when_it_overruns(tmp_path):
    bench = fleet(tmp_path)
    pod(bench, "a", phases(40, 50, 40, 0)).gauge(
        MAINTENANCE, phases(40, 0, 20, 1, 21, 0).tolist(), objective="a"
    )
    expect_pages(bench, STOPPED, 80, (62, 81))


def test_sparse_traffic_pages_no_one(tmp_path):
    bench = fleet(tmp_path, SILENCE_ONLY)
    pod(bench, "a", arrivals(phases(60, 1, 30, 0), np.random.default_rng(0)))
    expect_pages(bench, STOPPED, 90)


def test_a_job_that_has_ended_before_ends_quietly(tmp_path):
    bench = fleet(tmp_path, SILENCE_ONLY)
    pod(bench, "a", phases(10, 100, 60, 0, 30, 100, 12, 0))
    expect_pages(bench, STOPPED, 112)


def test_an_office_service_pages_in_the_same_minutes_as_under_the_agent(tmp_path):
    """Its first closing pages, and so does an outage on the next day. Its second closing does not."""
    rates = office(2, np.random.default_rng(0))
    rates[at(1, 11) : at(1, 11, 20)] = 0
    requests = arrivals(rates, np.random.default_rng(0))[at(0, 10, 30) : at(1, 17, 40)]
    pages = silence_pages(requests)
    assert len(pages) == 2 and not requests[-15:].any()
    bench = fleet(tmp_path, SILENCE_ONLY)
    pod(bench, "a", requests)
    expect_pages(bench, STOPPED, len(requests), *pages)


@pytest.mark.parametrize(("chart", "served"), [(False, 0), (False, 59), (True, 59)])
def test_new_pods_that_refuse_what_the_old_ones_served_page_until_the_rollback(tmp_path, chart, served):
    bench = fleet(tmp_path, chart=chart)
    pod(bench, "old", phases(30, 100))
    pod(bench, "new", phases(90, served), 100 - served, start=30)
    pod(bench, "rolled-back", phases(15, 100), start=120)
    expect_pages(bench, REFUSED, 135, (31, 124 if served else 125))


def test_scanners_careless_callers_and_one_tenants_expired_key_page_no_one(tmp_path):
    bench = fleet(tmp_path)
    agent = pod(bench, "a", phases(70, 100, 10, 40), phases(20, 0, 10, 100, 40, 0, 10, 60))
    agent.gauge(ONE_TENANT_REFUSED, [0] * 71 + [60, 120, 180, 240] + [300] * 6)
    pod(bench, "b", phases(45, 100, 35, 0))
    pod(bench, "c", phases(80, 0), phases(45, 0, 35, 100), route="/.env")
    expect_pages(bench, REFUSED, 80)


def test_the_agents_own_refusal_pages_are_one_for_the_fleet(tmp_path):
    bench = fleet(tmp_path)
    for name in "ab":
        agent = pod(bench, name, phases(12, 100))
        agent.gauge(FIRING, [None] * 5 + [1] * 3, kind="requests_refused", severity="page")
    expect_pages(bench, REFUSED, 12, (5, 9))


@pytest.mark.parametrize(
    "config",
    [
        "alerting: {no_data: {severity: off}}",
        "alerting: {no_data: {after: 2h}, requests_refused: {severity: ticket}}",
        "alerting: {no_data: {severity: off}, traffic_stopped: {severity: ticket}}",
        "objectives: [{name: up, kind: availability, target: 99%, bad_outcomes: [error, invalid]}]",
    ],
)
def test_the_chart_follows_the_settings_as_the_command_does(tmp_path, config):
    def alerts(bench):
        rules = (rule for rule in bench.groups[0]["rules"] if "alert" in rule)
        return [(r["alert"], r["labels"]["severity"], "+ 1 >= 120" in r["expr"]) for r in rules]

    assert alerts(fleet(tmp_path, config, chart=True)) == alerts(fleet(tmp_path, config))
