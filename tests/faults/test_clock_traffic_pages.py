"""The pages for stopped and refused traffic, whose baselines come from before a step of the clock."""

import pytest

from inferslo.units import DAY, HOUR, MINUTE
from tests.support.traffic import lines

STEPS = {"3h": 3 * HOUR, "-3h": -3 * HOUR, "2y": 730 * DAY, "-2y": -730 * DAY}
any_step = pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)
maybe_restarted = pytest.mark.parametrize("restarted", [False, True], ids=["running", "restarted"])


def pages(agent):
    """Return the kind of every page so far, open or not."""
    return [one.key.kind for one in agent.engine.ledger.alerts.since(0) if one.key.severity == "page"]


def serve(agent, minutes, *, behind=0, **fields):
    for _ in range(minutes):
        agent.append(lines(30, agent.now - behind, 60, **fields))
        agent.step(MINUTE)


def busy(stepped):
    agent = stepped()
    agent.append(lines(1800, agent.now - HOUR, HOUR))
    agent.step(0)
    return agent


def step_clock(agent, seconds, restarted):
    agent.set_clock(seconds)
    agent.step(0)
    if restarted:
        agent.restart()


@any_step
@maybe_restarted
@pytest.mark.parametrize("remote", [False, True], ids=["same clock", "own clock"])
def test_a_step_pages_no_one_and_a_silence_soon_after_it_does(stepped, step, restarted, remote):
    agent = busy(stepped)
    step_clock(agent, step, restarted)
    serve(agent, 4, behind=remote * step)
    assert pages(agent) == []
    agent.step(5 * MINUTE)  # Lines from the future count as of now, so their silence starts later.
    assert pages(agent) == ["traffic_stopped"]


@any_step
def test_a_silence_is_timed_across_a_step_and_stays_one_page(stepped, step):
    agent = busy(stepped)
    agent.step(2 * MINUTE)
    step_clock(agent, step, restarted=False)
    assert pages(agent) == []
    agent.step(MINUTE)
    assert pages(agent) == ["traffic_stopped"]
    step_clock(agent, -step, restarted=False)
    agent.step(MINUTE)
    assert len(agent.alerts(kind="traffic_stopped")) == 1
    serve(agent, 1)
    assert (agent.alerts(severity="page"), pages(agent)) == ([], ["traffic_stopped"])


@any_step
@maybe_restarted
def test_refusals_that_begin_with_a_step_page(stepped, step, restarted):
    agent = busy(stepped)
    step_clock(agent, step, restarted)
    serve(agent, 6, status=401)
    assert pages(agent) == ["requests_refused"]
