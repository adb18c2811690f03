import numpy as np
import pytest

from inferslo import catalogue
from tests.support.traffic import NOON, line, lines

GROUPED = """
objectives:
  - {name: chat, kind: goodput, target: 99%, group_by: model, limits: {latency: 2.7s, ttft: 812ms}}
  - {name: rare, kind: availability, target: 99%, match: {route: /r9}}
"""


def test_an_idle_agent_says_no_data_and_never_a_full_budget(stepped):
    agent = stepped()
    agent.step()
    metrics = agent.metrics()
    assert metrics.sum("inferslo_objective_state", objective="availability", state="no_data") == 1
    assert metrics.sum("inferslo_objective_requests_total", objective="availability") == 0
    assert metrics.sum("inferslo_budget_remaining_ratio") is None
    assert metrics.sum("inferslo_burn_rate") is None
    assert [o["budget_remaining"] for o in agent.report()["objectives"]] == [None, None]


def test_counts_budgets_and_burn_rates(stepped):
    agent = stepped()
    agent.append(lines(1998, NOON - 60, input_tokens=10, output_tokens=3) + line(NOON, status=503))
    agent.append(line(NOON - 301))
    agent.step()
    metrics = agent.metrics()
    assert metrics.sum("inferslo_requests_total", route="/chat", model="m", outcome="ok") == 1999
    assert metrics.sum("inferslo_requests_total", outcome="overloaded") == 1
    assert metrics.sum("inferslo_requests_total", outcome="oom") == 0
    assert metrics.sum("inferslo_output_tokens_total") == 5994
    availability = {"objective": "availability"}
    assert metrics.sum("inferslo_objective_requests_total", **availability, late="true") == 1
    assert metrics.sum("inferslo_objective_bad_requests_total", **availability, late="false") == 1
    assert metrics.sum("inferslo_budget_remaining_ratio", **availability) == 0.5
    assert metrics.sum("inferslo_burn_rate", **availability, window="1h") == 0.5
    known = {spec.name for specs in catalogue.topics().values() for spec in specs}
    assert all(s.name in known or s.name.rpartition("_")[0] in known for s in metrics.samples)


def test_maintenance_stays_out_of_the_counters_that_fleets_add_up(stepped):
    agent = stepped("maintenance: [{start: 2026-03-01 11:58, duration: 1m}]")
    agent.append(lines(4, NOON - 100, status=500) + lines(3, NOON - 30))
    agent.step()
    assert agent.metrics().sum("inferslo_objective_requests_total", objective="availability") == 3
    assert agent.report()["objectives"][0]["excluded"] == {"good": 0, "total": 4}


def test_histograms_have_the_limits_among_at_most_32_buckets(stepped):
    many = "".join(
        f"  - {{name: o{n}, kind: latency, target: 9%, limits: {{latency: {n}100ms}}}}\n"
        for n in range(1, 20)
    )
    agent = stepped(GROUPED + many)
    agent.append(line(NOON, latency_ms=2700, ttft_ms=812, queue_wait_ms=0, output_tokens=9))
    agent.step()
    metrics = agent.metrics()
    for measure in ("latency", "ttft", "tpot", "queue_wait"):
        bounds = [sample.labels["le"] for sample in metrics.find(f"inferslo_{measure}_seconds_bucket")]
        assert len(bounds) <= 32
        assert bounds[-2:] == ["600.0", "+Inf"]
    assert metrics.sum("inferslo_latency_seconds_bucket", le="2.7") == 1
    assert metrics.sum("inferslo_latency_seconds_bucket", le="2.1") == 0
    assert metrics.sum("inferslo_ttft_seconds_bucket", le="0.812") == 1


def test_recent_percentiles_are_within_one_percent_and_then_go(stepped):
    agent = stepped()
    milliseconds = np.random.default_rng(1).lognormal(6, 1, 3000).round(1)
    agent.append(lines(500, NOON - 3600, latency_ms=90_000))
    for part in np.split(milliseconds, 30):
        agent.append("".join(line(agent.now, latency_ms=value) for value in part))
        agent.step(3)
    metrics = agent.metrics()
    for name in ("inferslo_recent_latency_seconds", "inferslo_recent_route_latency_seconds"):
        found = [metrics.sum(name, percentile=p) for p in ("p50", "p95", "p99")]
        assert found == pytest.approx(np.percentile(milliseconds, [50, 95, 99]) / 1000, rel=0.01)
    agent.step(400)
    assert agent.metrics().sum("inferslo_recent_latency_seconds") is None


def test_too_many_routes_fold_into_other_and_still_count_for_their_objectives(stepped):
    agent = stepped(GROUPED + "limits: {combinations: 5, histogram_combinations: 2}")
    for _ in range(2):
        agent.append("".join(line(NOON, route=f"/r{n}", model=f"m{n}") for n in range(10)))
        agent.restart()
        agent.step()
    metrics = agent.metrics()
    assert metrics.sum("inferslo_requests_total") == 20
    assert metrics.sum("inferslo_requests_total", route="other", model="other") == 10
    assert {s.labels["route"]: s.value for s in metrics.find("inferslo_latency_seconds_count")} == {
        "/r0": 1,
        "/r1": 1,
        "other": 8,
    }
    assert metrics.sum("inferslo_objective_requests_total", objective="rare") == 2
    assert metrics.sum("inferslo_objective_requests_total", objective="chat", group="model=other") == 10
    assert metrics.sum("inferslo_notices_total", kind="too_many_combinations") == 10


def test_a_future_timestamp_is_reported_and_moves_no_window(stepped):
    agent = stepped()
    agent.append(line(NOON - 10) + line(NOON + 90 * 86400))
    agent.step()
    assert agent.metrics().sum("inferslo_notices_total", kind="future_timestamp") == 1
    assert agent.report()["objectives"][0]["total"] == 2


def test_a_bad_line_is_counted_sampled_without_its_content_and_skipped(stepped, caplog):
    agent = stepped()
    agent.append(line(NOON) + '{"prompt": "SECRET-MARKER", "latency_ms": \n' * 500 + line(NOON))
    agent.step()
    metrics = agent.metrics()
    assert (metrics.sum("inferslo_requests_total"), metrics.sum("inferslo_rejected_lines_total")) == (2, 500)
    assert agent.report()["rejected_lines"] == 500
    assert "requests.log:2: line rejected" in caplog.text
    assert caplog.text.count("line rejected") == 3
    assert "SECRET-MARKER" not in caplog.text + metrics.text
    assert len(agent.alerts(kind="rejected_lines", severity="ticket")) == 1


def test_a_scanners_wrong_paths_leave_room_for_real_routes(stepped):
    agent = stepped()
    agent.append("".join(line(NOON, route=f"/wp-{n}.php", status=404) for n in range(600)))
    agent.step()
    agent.restart()
    agent.append(line(NOON))
    agent.step()
    metrics = agent.metrics()
    assert metrics.sum("inferslo_requests_total", route="/chat") == 1
    assert metrics.sum("inferslo_latency_seconds_count", route="/chat") == 1


def test_the_last_requests_time_outlasts_a_restart(stepped):
    agent = stepped()
    agent.append(line(NOON - 600))
    agent.step()
    agent.restart()
    assert agent.metrics().sum("inferslo_last_request_timestamp_seconds") == NOON - 600


def test_a_backlog_of_long_lines_counts_each_line_and_each_fault_once(stepped):
    agent = stepped()
    agent.append((lines(99, NOON, prompt="x" * 8000) + line(NOON, status="odd") + "{oops\n") * 12)
    agent.step()
    metrics = agent.metrics()
    assert (metrics.sum("inferslo_requests_total"), metrics.sum("inferslo_rejected_lines_total")) == (
        1200,
        12,
    )
    assert metrics.sum("inferslo_notices_total", kind="unknown_status") == 12
