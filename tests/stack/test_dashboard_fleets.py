"""What the panels say of made-up fleets, as real Prometheus evaluates them."""

import pytest

from inferslo.catalogue import advice, cost, gpu
from inferslo.catalogue import objectives as slo
from inferslo.catalogue.requests import REQUESTS
from inferslo.catalogue.self_health import REJECTED
from tests.support.dashboards import BOARDS, column, filled, panel, states
from tests.support.rules import Bench

CONFIG = "objectives: [{name: availability, kind: availability, target: 99%}]"
WHOLE = {"objective": "availability"}
OBJECTIVES = panel("slos", "Objectives")


@pytest.fixture
def bench(tmp_path):
    """Prometheus with no rules. Its expectations are checked when the test ends."""
    made = Bench(tmp_path, CONFIG, groups=lambda config: [])
    yield made
    made.run()


def query(board, title, position=0, **variables):
    return filled(panel(board, title)["targets"][position]["expr"], **variables)


def serving(bench, instance, minutes, bad, total, before=(0, 0), **options):
    """An agent that judges this many a minute, and whose ledger had `before` when scraping began."""
    agent = bench.agent(instance, minutes, **options).count(bad, total, first=before)
    for spec, rise, base in zip((slo.WINDOW_BAD, slo.WINDOW_JUDGED), (bad, total), before, strict=True):
        agent.gauge(spec, [base + rise * minute for minute in range(minutes)], **WHOLE)
    return agent.gauge(slo.TARGET, 0.99, **WHOLE)


def expect_verdict(bench, minute, words, board="slos", title="Verdict"):
    bench.expect(minute, query(board, title), words and states(panel(board, title))[words])


def test_a_small_bad_replica_weighs_by_its_traffic(bench):
    serving(bench, "large", 20, bad=0, total=990)
    serving(bench, "small", 20, bad=5, total=10)
    bench.expect(19, query("slos", "Budget left"), 0.5)
    bench.expect(19, query("slos", "Burn rate, last 5 minutes"), 0.5)
    bench.expect(19, query("slos", "Budget left", instance="small"), -49)
    for heading, value in {"Target": 0.99, "Achieved": 0.995, "Bad": 95, "Empty in": None}.items():
        bench.expect(19, filled(column(OBJECTIVES, heading)), value)


def test_the_forecast_is_what_is_spare_at_the_last_hours_pace(bench):
    serving(bench, "a", 80, bad=3, total=100, before=(0, 100_000))
    spare = 0.01 * (100_000 + 70 * 100) - 70 * 3
    bench.expect(70, filled(column(OBJECTIVES, "Empty in")), spare / (3 - 1) * 60)


def test_the_failing_share_is_of_the_whole_fleets_counted_requests(bench):
    for instance, each_minute in {"a": {"ok": 90, "cancelled": 50}, "b": {"ok": 5, "oom": 5}}.items():
        agent = bench.agent(instance, 10)
        for outcome, rise in each_minute.items():
            agent.gauge(REQUESTS, [rise * minute for minute in range(10)], outcome=outcome)
    bench.expect(9, query("inference", "Failing"), 0.05)


def test_cost_is_every_replicas_meter_and_hardware_over_the_priced_requests(bench):
    def rising(step):
        return [step * minute for minute in range(70)]

    api = bench.agent("api", 70).gauge(cost.METERED, rising(0.5), route="/a", model="m")
    api.gauge(REQUESTS, rising(100), outcome="ok").gauge(cost.UNPRICED, rising(50))
    for instance, busy in {"busy": 45, "never-used": 0}.items():
        agent = bench.agent(instance, 70).gauge(cost.HARDWARE_PRICE, 15, hardware="h100")
        agent.gauge(cost.HARDWARE, rising(0.25), hardware="h100")
        if busy:
            agent.gauge(cost.HARDWARE_BUSY, rising(busy), hardware="h100")
            agent.gauge(REQUESTS, rising(50), outcome="ok").gauge(cost.UNPRICED, rising(0))
    bench.expect(69, query("cost", "Cost"), 60)
    bench.expect(69, query("cost", "Cost", instance="api"), 30)
    bench.expect(69, query("cost", "Cost per 1,000 requests"), 10)
    bench.expect(69, query("cost", "Idle hardware, cost an hour"), 15 / 4 + 15)
    bench.expect(69, query("cost", "Spent on failures", instance="busy"), None)


@pytest.mark.parametrize("label", ["group", "exported_group"])
def test_groups_are_not_counted_twice_even_where_the_scrape_has_a_group_label(bench, label):
    scrape = {"group": "production"} if label == "exported_group" else {}
    agent = bench.agent("a", 10).gauge(slo.TARGET, 0.99, **WHOLE, **scrape)
    for group, bad, total in (("", 4, 1000), ("model=big", 4, 100), ("model=small", 0, 900)):
        labels = WHOLE | scrape | ({label: group} if group else {})
        agent.gauge(slo.WINDOW_BAD, bad, **labels).gauge(slo.WINDOW_JUDGED, total, **labels)
        if group:
            agent.count(bad, total, **(scrape | {label: group}))
    bench.expect(9, query("slos", "Budget left"), 0.6)
    for group, left, burn in (("all", 0.6, 0.4), ("model=big", -3, 4)):
        row = f'and on (group) label_replace(vector(1), "group", "{group}", "", "")'
        bench.expect(9, f"({filled(column(OBJECTIVES, 'Budget left'))}) {row}", left)
        bench.expect(9, f"({filled(column(OBJECTIVES, 'Burn, 1h'))}) {row}", burn)
    expect_verdict(bench, 9, "Budget spent")


def test_silence_is_never_healthy(bench):
    bench.agent("a", 50, away=range(40, 50)).count(0, [10] * 10 + [0] * 39)
    for minute, words in {
        9: "Healthy",
        30: "No traffic",
        45: "Agent down",
        55: "Agent down",
        120: None,
    }.items():
        expect_verdict(bench, minute, words)
    bench.expect(30, query("slos", "Burn rate, last 5 minutes"), None)
    bench.expect(45, query("slos", "Open alerts"), None)
    bench.expect(45, query("agent", "Internal errors"), None)
    expect_verdict(bench, 45, "Agent down", board="agent")


def test_an_unmeasurable_objective_is_not_hidden_by_one_that_is_met(bench):
    agent = serving(bench, "a", 10, bad=0, total=10)
    agent.gauge(slo.STATE, 1, objective="blind", state="unmeasurable").gauge(slo.BLIND, 70, objective="blind")
    expect_verdict(bench, 9, "Unmeasurable")
    bench.expect(9, f"sum({filled(column(OBJECTIVES, 'Unmeasurable'))})", 70)
    bench.expect(9, f"min({filled(column(OBJECTIVES, 'Unmeasurable'))})", 0)


def test_a_pod_that_was_scaled_down_is_not_down(bench):
    serving(bench, "stays", 20, bad=0, total=10)
    serving(bench, "goes", 10, bad=0, total=10)
    expect_verdict(bench, 15, "Healthy")


def test_a_gpu_at_its_power_cap_is_not_called_throttled(bench):
    agent = (
        bench.agent("a", 4).gauge(gpu.UP, [1, 1, 1, 0], uuid="u").gauge(gpu.THROTTLED, [0, 1, 1], uuid="u")
    )
    agent.gauge(gpu.THROTTLE_REASON, [0, 1, 1], uuid="u", reason="power_cap")
    agent.gauge(gpu.THROTTLE_REASON, [0, 0, 1], uuid="u", reason="hardware_thermal")
    for minute, words in enumerate(["Working", "At power cap", "Throttled", "Not answering"]):
        expect_verdict(bench, minute, words, "gpu-host", "GPUs")


def test_a_sliced_gpu_shows_its_slices_memory(bench):
    agent = (
        bench.agent("a", 2).gauge(gpu.INFO, 1, uuid="u", index="0").gauge(gpu.MEMORY_PRESSURE, 0.1, uuid="u")
    )
    for instance, taken in {"1": 0.5, "2": 0.25}.items():
        agent.gauge(gpu.MIG_INFO, 1, uuid="u", mig_instance=instance)
        agent.gauge(gpu.MIG_MEMORY_PRESSURE, taken, uuid="u", mig_instance=instance)
    bench.expect(1, query("gpu-host", "GPU memory taken"), 0.75)


def test_a_page_outranks_a_ticket(bench):
    agent = serving(bench, "a", 10, bad=0, total=10)
    agent.gauge(slo.FIRING, 1, kind="rejected_lines", severity="ticket")
    agent.gauge(slo.FIRING, [None] * 5 + [1] * 5, kind="gpu_fault", severity="page")
    expect_verdict(bench, 4, "Ticket open")
    expect_verdict(bench, 5, "Paging")
    expect_verdict(bench, 4, None, "gpu-host", "GPUs")
    expect_verdict(bench, 5, "Fault", "gpu-host", "GPUs")


def test_advice_is_applied_only_if_every_agent_that_gives_it_sees_that(bench):
    cap = {"action": "cap_output_tokens", "cause": "queueing"}
    for instance, since, p95 in (("a", 3, 1.5), ("b", 6, 2.5)):
        agent = serving(bench, instance, 12, bad=0, total=100)
        agent.gauge(advice.ACTIVE, [None] * 2 + [1] * 8, **cap).gauge(advice.ESTIMATED_P95, p95, **cap)
        agent.gauge(slo.FIRING, [None] * 2 + [1] * 8, kind="advice", severity="ticket")
        agent.gauge(advice.DEGRADED, [30 * max(minute - since, 0) for minute in range(12)])
        agent.gauge(REQUESTS, [100 * minute for minute in range(12)], outcome="ok")
    for minute, words in {1: "None stands", 5: "Not applied", 9: "Applied", 11: "None stands"}.items():
        expect_verdict(bench, minute, words, "cost", "Advice")
    expect_verdict(bench, 9, "Advice stands")
    expect_verdict(bench, 11, "Healthy")
    bench.expect(11, query("cost", "Served degraded"), 0.3)
    for heading, value in {"Agents": 2, "Estimated p95": 2.5, "Affected": None}.items():
        bench.expect(9, filled(column(panel("cost", "Recommendations"), heading)), value)
    bench.expect(9, query("slos", "Cause"), 1)  # Though the mode has hidden it from diagnosis.


def test_a_cause_that_no_mode_helps_is_not_called_advice(bench):
    serving(bench, "a", 5, bad=0, total=10).gauge(advice.ACTIVE, 1, action="none", cause="unknown")
    expect_verdict(bench, 4, "No mode helps", "cost", "Advice")
    bench.expect(4, filled(BOARDS["cost"]["annotations"]["list"][-1]["expr"]), None)


def test_the_event_that_creates_a_counter_is_shown_but_an_old_total_is_not(bench):
    agent = bench.agent("a", 10).gauge(REJECTED, [None] * 5 + [3] * 5, source="log", reason="not_json")
    agent.gauge(gpu.INFO, 1, uuid="u", index="0").gauge(gpu.UP, 1, uuid="u")
    agent.gauge(gpu.XIDS, [None] * 5 + [1] * 5, uuid="u", xid="79")
    bench.agent("restarted", 5, start=5).gauge(REJECTED, 1000, source="log", reason="not_json")
    for minute, events in {4: 0, 6: 1, 8: 0}.items():
        bench.expect(minute, query("agent", "Rejected lines"), 3 * events)
        bench.expect(minute, query("gpu-host", "XID events"), events)


def test_with_the_rules_a_budget_outlives_a_replaced_pod(tmp_path):
    bench = Bench(tmp_path, CONFIG)
    serving(bench, "old", 11, bad=50, total=100)
    serving(bench, "other", 21, bad=0, total=100)
    serving(bench, "new", 10, bad=0, total=100, start=11)
    bad = column(OBJECTIVES, "Bad")
    bench.expect(20, filled(bad), 500)
    bench.expect(20, filled(bad, instance="new"), 0)
    bench.expect(20, query("slos", "Budget left"), 1 - 500 / (0.01 * 3900))
    expect_verdict(bench, 10, "Paging")  # No agent says so: this is the fleet's alert.
    bench.run()


def test_rules_that_were_just_loaded_do_not_hide_what_the_agents_remember(tmp_path):
    bench = Bench(tmp_path, CONFIG)
    serving(bench, "a", 11, bad=0, total=100, before=(700, 99_000), born=-100_000)
    bench.expect(10, query("slos", "Budget left"), 0.3)
    bench.run()
