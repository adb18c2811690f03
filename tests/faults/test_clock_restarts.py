"""Alerts are loaded anew from a ledger that holds what came before a step under the old time."""

import pytest

from inferslo.ledger.database import DamageError
from inferslo.units import DAY, HOUR, MINUTE
from tests.support.traffic import line, lines

STEPS = {"3h": 3 * HOUR, "-3h": -3 * HOUR, "2y": 730 * DAY, "-2y": -730 * DAY}
any_step = pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)
CONFIG = "advice: off\nobjectives: [{name: up, kind: availability, target: 99.9%}]\n"


def restart(agent):
    agent.restart()


def reload(agent):
    agent.reload(CONFIG.replace("99.9%", "99.8%"))


def recount(agent):
    with agent.engine.transaction():
        agent.engine.ledger._db.execute("UPDATE series SET labels = 'x' WHERE id = 1")
    agent.engine.check_for_damage(DamageError("its labels cannot be decoded"))
    agent.runtime.tend()


def pages(agent):
    return [alert["started_at"] for alert in agent.alerts(kind="burn", severity="page")]


def in_an_outage(stepped):
    agent = stepped(CONFIG)
    agent.append(lines(500, agent.now - 600, 500) + lines(100, agent.now - 60, 60, status=500))
    agent.step()
    return agent


def recover(agent):
    for _ in range(3):
        agent.append(lines(300, agent.now, 4 * MINUTE))
        agent.step(4 * MINUTE)


@any_step
@pytest.mark.parametrize("renew", [restart, reload, recount])
def test_a_page_lasts_until_the_service_is_seen_to_recover(stepped, step, renew):
    agent = in_an_outage(stepped)
    (page,) = pages(agent)
    agent.set_clock(step)
    agent.step()
    agent.step(8 * MINUTE)
    renew(agent)
    for seconds in (1, 6 * MINUTE):
        agent.step(seconds)
        assert pages(agent) == [page]
    agent.append(line(agent.now, status=500))
    agent.step()
    assert pages(agent) == [page]
    recover(agent)
    assert pages(agent) == []


@pytest.mark.parametrize("renew", [restart, reload, recount])
def test_an_incident_that_was_over_before_a_step_back_does_not_page_again(stepped, renew):
    agent = in_an_outage(stepped)
    recover(agent)
    agent.set_clock(-3 * HOUR)
    agent.step()
    renew(agent)
    agent.step()
    assert pages(agent) == []
    agent.append(lines(100, agent.now, status=500))
    agent.step()
    assert len(pages(agent)) == 1


def test_a_page_outlasts_a_restart_once_a_wrong_clock_has_been_put_right(stepped):
    agent = stepped(CONFIG)
    agent.set_clock(DAY)
    agent.step()
    agent.append(lines(100, agent.now, 60, status=500))
    agent.step(MINUTE)
    (page,) = pages(agent)
    agent.set_clock(-DAY)
    agent.step()
    agent.restart()
    agent.step(6 * MINUTE)
    assert pages(agent) == [page]


def test_a_writer_whose_clock_did_not_step_still_pages_after_a_restart(stepped):
    agent = stepped(CONFIG)
    agent.set_clock(5 * DAY)
    for _ in range(4):
        agent.append(lines(10, agent.now - agent.stepped_by))
        agent.step()
        agent.step(12 * HOUR)
    agent.restart()
    agent.append(lines(100, agent.now - agent.stepped_by, status=500))
    agent.step()
    assert len(pages(agent)) == 1


def test_the_ticket_lasts_its_hour_across_a_restart(stepped):
    agent = stepped(CONFIG)
    agent.set_clock(3 * HOUR)
    agent.step()
    (ticket,) = agent.alerts(kind="clock_stepped")
    agent.restart()
    agent.step(50 * MINUTE)
    assert agent.alerts(kind="clock_stepped") == [ticket]
    agent.step(11 * MINUTE)
    assert agent.alerts(kind="clock_stepped") == []


@any_step
def test_after_a_step_while_the_agent_was_down_a_page_waits_for_fresh_requests(stepped, step):
    agent = in_an_outage(stepped)
    (page,) = pages(agent)
    agent.close()
    agent.set_clock(step)
    agent.restart()
    agent.step(2 * MINUTE)
    assert pages(agent) == [page]
    agent.append(lines(100, agent.now, status=500))
    agent.step(4 * MINUTE)
    assert pages(agent) == [page]
    recover(agent)
    assert pages(agent) == []


@pytest.mark.parametrize("step", [730 * DAY, -730 * DAY])
def test_a_step_that_a_reboot_undid_is_forgotten(stepped, step):
    agent = in_an_outage(stepped)
    (page,) = pages(agent)
    agent.set_clock(step)
    agent.step()
    agent.close()
    agent.set_clock(-step)
    agent.restart()
    agent.step(6 * MINUTE)
    assert (pages(agent), agent.alerts(kind="clock_stepped")) == ([page], [])


def test_a_step_does_not_cut_short_the_wait_for_refused_pushes(stepped):
    agent = stepped(CONFIG)
    agent.http.post("/v1/requests", content=lines(100, agent.now, status=500))
    agent.step()
    (page,) = pages(agent)
    agent.engine.ledger._db.execute("PRAGMA query_only = ON")
    agent.now += 3 * HOUR
    assert agent.http.post("/v1/requests", content=line(status=500)).status_code == 503
    agent.set_clock(HOUR)
    agent.step()
    assert pages(agent) == [page]
