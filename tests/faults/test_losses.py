"""Whatever is lost shows on /metrics, on the status page, and in every report on the time that it covers."""

import os
from functools import partial

import pytest

from inferslo.collector.stdin import Stdin
from inferslo.units import DAY
from tests.support.traffic import NOON, line, lines

PIPED = "sources: ['-']"


@pytest.fixture
def pipe(monkeypatch):
    """Be the standard input of every agent."""
    reading, writing = os.pipe()
    monkeypatch.setattr("inferslo.agent.loop.polling.Stdin", partial(Stdin, fd=reading))
    with os.fdopen(reading, "rb"), os.fdopen(writing, "w", buffering=1) as writer:
        yield writer


def lost(agent, cli, day):
    arguments = ("--state", agent.folder / "state", "--period", day, "--format", "json")
    return cli("report", *arguments).json()["completeness"]["source_gaps"]


def assert_one_gap(agent, source):
    assert agent.metrics().sum("inferslo_source_gaps_total", source=source) == 1
    assert agent.report()["completeness"]["source_gaps"] == 1
    assert "Lines lost" in agent.get("/").text


def test_a_kill_with_the_pipe_open_is_a_gap_on_the_days_that_it_covers(stepped, pipe, cli):
    agent = stepped(PIPED)
    pipe.write(line(NOON - DAY) + line(NOON))
    agent.step()
    agent.now += DAY
    agent.restart()
    agent.step()
    agent.reload()
    agent.step()
    assert_one_gap(agent, "-")
    assert [lost(agent, cli, day) for day in ("2026-02-28", "2026-03-01", "2026-03-02")] == [0, 1, 1]


@pytest.mark.parametrize(("ending", "gaps"), [("stopped", 1), ("input ended", 0)])
def test_a_pipe_is_a_gap_unless_its_writer_had_closed_it(stepped, pipe, ending, gaps):
    agent = stepped(PIPED)
    pipe.write(lines(10, NOON))
    agent.step()
    if ending == "stopped":
        agent.parts.loop.drain(5)
    else:
        pipe.close()
        agent.step()
    agent.restart()
    agent.step()
    assert (agent.report()["requests"], agent.report()["completeness"]["source_gaps"]) == (10, gaps)


@pytest.mark.parametrize("fate", ["emptied", "deleted"])
def test_a_ledger_that_is_gone_is_a_gap_in_every_earlier_period(stepped, cli, fate):
    agent = stepped()
    agent.append(line(NOON - 5 * DAY))
    agent.http.post("/v1/requests", content=lines(7, NOON - 5 * DAY))
    agent.step()
    agent.close()
    ledger = agent.folder / "state/ledger.sqlite3"
    ledger.unlink()
    if fate == "emptied":
        ledger.touch()
    for _ in range(2):
        agent.restart()
        agent.step()
    assert_one_gap(agent, "ledger")
    assert lost(agent, cli, "2026-02-24") == 1


def test_a_log_that_was_destroyed_while_the_agent_was_down_is_a_gap_for_that_time(stepped, cli):
    agent = stepped()
    agent.append(lines(10, NOON))
    agent.step()
    agent.close()
    agent.now += DAY
    agent.log.write_text(line(agent.now))
    agent.restart()
    for _ in range(3):
        agent.step(5)
    assert_one_gap(agent, str(agent.log))
    assert lost(agent, cli, "2026-03-01") == 1
