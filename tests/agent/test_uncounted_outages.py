"""Traffic that stops or is refused, in the whole agent on stepped time."""

import pytest

from inferslo.agent.parts.probing.prober import Prober
from inferslo.agent.parts.traffic_memory import TrafficMemory
from tests.support.model_endpoint import model_endpoint
from tests.support.traffic import NOON, lines

STOPPED, REFUSED = [("traffic_stopped", "page")], [("requests_refused", "page")]


def firing(agent):
    return [(alert["kind"], alert["severity"]) for alert in agent.alerts()]


def serve(agent, minutes, *kinds):
    """Each of `kinds` gives the fields of 30 requests a minute."""
    for _ in range(minutes):
        agent.append("".join(lines(30, agent.now, 60, **fields) for fields in kinds or [{}]))
        agent.step(60)


def busy(stepped, config="", *kinds):
    agent = stepped(config)
    agent.append("".join(lines(1800, agent.now - 3600, 3600, **fields) for fields in kinds or [{}]))
    agent.step(0)
    return agent


def test_silence_pages_through_restarts_and_the_report_does_not_stay_calm(stepped):
    agent = busy(stepped)
    agent.step(179)
    assert firing(agent) == []
    agent.step(1)
    assert firing(agent) == STOPPED
    agent.restart()
    agent.step(3 * 86_400)
    assert firing(agent) == STOPPED
    assert "Traffic stopped once, and that has not ended. The silence is in no budget." in agent.get("/").text
    serve(agent, 1)
    assert firing(agent) == []
    [incident] = agent.report()["incidents"]
    assert (incident["kind"], incident["started_at"]) == ("traffic_stopped", "2026-03-01T12:00:00Z")
    assert "Both objectives met; 1 outage in no budget" in agent.get("/").text


def test_closing_time_is_remembered_across_a_restart(stepped):
    agent = stepped()
    agent.append("".join(lines(4000, NOON - day * 86_400 - 8 * 3600, 8 * 3600) for day in (6, 5, 4, 0)))
    agent.step(0)
    agent.restart()
    agent.step(9 * 60)
    assert firing(agent) == []


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ("no_data: {severity: off}", []),
        ("no_data: {severity: off}, traffic_stopped: {severity: page}", STOPPED),
        ("traffic_stopped: {severity: off}", [("no_data", "ticket")]),
    ],
)
def test_the_page_can_be_switched_off(stepped, config, expected):
    agent = busy(stepped, f"alerting: {{{config}}}")
    agent.step(15 * 60)
    assert firing(agent) == expected


@pytest.mark.parametrize("witness", ["servers", "probes"])
@pytest.mark.parametrize("dies_after", [0, 3])
def test_a_drained_replica_may_be_restarted_but_a_busy_one_may_not_die(stepped, witness, dies_after):
    def wait(minutes):
        for _ in range(2 * minutes):
            agent.parts.sampler.step("server s") if witness == "servers" else agent.feature(Prober).step()
            agent.step(30)

    with model_endpoint() as server:
        server.answers["/metrics"] = "llamacpp:requests_processing 0\nllamacpp:n_decode_total 0\n"
        agent = busy(stepped, f"{witness}: [{{url: '{server.url}', name: s, interval: 30s}}]")
        wait(1 + dies_after)
        server.answers["/metrics"] = server.answers["/v1/chat/completions"] = (503, "")
        wait(4)
    assert firing(agent) == ([] if dies_after else STOPPED)


@pytest.mark.parametrize("restart", [False, True])
def test_refusals_page_once_from_a_deploy_until_its_rollback(stepped, restart):
    agent = busy(stepped)
    if restart:
        agent.restart()
    serve(agent, 2, {"status": 401})
    assert firing(agent) == REFUSED
    serve(agent, 12, {"status": 401})
    agent.restart()
    serve(agent, 2, {"status": 401})
    assert firing(agent) == REFUSED
    serve(agent, 4)
    [alert] = agent.engine.alerts_since(0)
    assert alert.ended_at is not None
    [incident] = agent.report()["incidents"]
    assert "480 of the service's" in incident["summary"]


def test_a_refused_models_page_outlasts_a_restart(stepped):
    large = [{"model": "large"}] * 9
    agent = busy(stepped, "", {"model": "small"}, *large)
    serve(agent, 3, {"model": "small", "status": 404}, *large)
    agent.restart()
    agent.step(0)
    serve(agent, 2, {"model": "small", "status": 404}, *large)
    [alert] = agent.engine.alerts_since(0)
    assert alert.ended_at is None and "for model=small" in alert.summary


@pytest.mark.parametrize("downtime", [0, 600])
def test_a_deploy_that_restarts_the_agent_and_breaks_one_model_pages(stepped, downtime):
    large = [{"model": "large"}] * 9
    agent = busy(stepped, "", {"model": "small"}, *large)
    agent.feature(TrafficMemory).stop()
    agent.now += downtime
    agent.restart()
    serve(agent, 6, {"model": "small", "status": 404}, *large)
    [alert] = agent.engine.alerts_since(0)
    assert alert.ended_at is None and "for model=small" in alert.summary


def test_one_tenants_refusals_page_no_one_even_after_a_restart(stepped):
    agent = busy(stepped, "", {"tenant": "a"}, {"tenant": "b"})
    for _ in range(2):
        serve(agent, 3, {"tenant": "a", "status": 401}, {"tenant": "b"})
        agent.restart()
    assert agent.engine.alerts_since(0) == []


@pytest.mark.parametrize(("recovered", "expected"), [(0, REFUSED), (600, [])])
def test_refusals_in_a_backlog_page_only_if_they_go_on(stepped, recovered, expected):
    agent = stepped()
    start = NOON - recovered - 3 * 3600
    agent.append(lines(1800, start, 3600) + lines(3600, start + 3600, 7200, status=404))
    agent.append(lines(recovered // 2, NOON - recovered, recovered))
    agent.step(0)
    assert firing(agent) == expected
    assert len(agent.engine.alerts_since(0)) == len(expected)
    [incident] = agent.report()["incidents"]
    assert (incident["kind"], incident["alerted_at"] is None) == ("requests_refused", not expected)


def test_a_silence_within_a_backlog_is_an_incident_that_paged_no_one(stepped):
    agent = stepped()
    agent.append(lines(1800, NOON - 3 * 3600, 3600) + lines(1800, NOON - 3600, 3600))
    agent.step(0)
    assert agent.engine.alerts_since(0) == []
    [incident] = agent.report()["incidents"]
    assert [incident[key] for key in ("kind", "started_at", "alerted_at")] == [
        "traffic_stopped",
        "2026-03-01T10:00:00Z",
        None,
    ]


@pytest.mark.parametrize(("hours", "expected"), [(1, STOPPED), (13, [])])
def test_a_server_that_does_not_come_back_with_its_node_pages(stepped, hours, expected):
    agent = busy(stepped)
    agent.now += hours * 3600
    agent.restart()
    agent.step(180)
    assert firing(agent) == expected


def test_a_reload_in_maintenance_does_not_excuse_its_overrun(stepped):
    agent = busy(stepped, "maintenance: [{start: 2026-03-01 12:00, end: 2026-03-01 13:00}]")
    agent.step(45 * 60)
    agent.reload()
    agent.step(14 * 60)
    assert firing(agent) == []
    agent.step(5 * 60)
    assert firing(agent) == STOPPED


@pytest.mark.parametrize("event", ["reload", "restart"])
def test_a_writer_that_flushes_seldom_is_remembered(stepped, event):
    agent = busy(stepped)
    agent.append(lines(150, agent.now, 300))
    agent.step(300)
    getattr(agent, event)()
    agent.step(290)
    assert firing(agent) == []


def test_a_drained_replica_is_remembered(stepped):
    agent = busy(stepped)
    agent.engine.monitor.witness(agent.now + 120)
    agent.step(120)
    agent.restart()
    agent.step(300)
    assert firing(agent) == []


@pytest.mark.parametrize("served", [[], [{}]], ids=["all", "half"])
@pytest.mark.parametrize("meanwhile", ["silent", "failing"])
def test_refusals_after_a_deploys_downtime_page(stepped, meanwhile, served):
    agent = busy(stepped, "", {}, *served)
    if meanwhile == "failing":
        agent.append(lines(1200, agent.now, 2400, status=503))
    agent.step(2400)
    serve(agent, 6, {"status": 400}, *served)
    assert REFUSED[0] in firing(agent)


@pytest.mark.parametrize("kinds", [[{"route": "/.env"}], [{}] * 3], ids=["scanner", "flood"])
def test_a_strangers_burst_in_a_silence_is_not_refused_traffic(stepped, kinds):
    agent = busy(stepped)
    agent.step(2400)
    serve(agent, 6, *({"status": 404, **fields} for fields in kinds))
    assert REFUSED[0] not in firing(agent)


def test_refusals_page_a_few_minutes_into_a_log(stepped):
    agent = stepped()
    serve(agent, 3)
    serve(agent, 2, {"status": 401})
    assert firing(agent) == REFUSED
