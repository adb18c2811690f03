"""A backtest looks less often than the agent while nothing changes, and must find the same episodes."""

import itertools
import math

import pytest

from inferslo.advice.advisor import Advisor
from inferslo.advice.control import Controller
from inferslo.advice.history import History
from inferslo.advice.replay import Replay
from inferslo.advice.sample import Sampled
from inferslo.config.advice import AdviceSection
from inferslo.records import Outcome
from inferslo.slo.alerts import Alert, AlertKey
from inferslo.units import DAY, HOUR
from tests.support.incidents import sampled
from tests.support.plain_logs import DEFAULTS, ONSET, log


def replayed(batch, alerted_at):
    requests, end = sampled(batch, DEFAULTS), batch.ts.max()
    ticket = Alert(
        key=AlertKey("burn", "ticket", "availability"), started_at=alerted_at, ended_at=None, summary=""
    )
    replay = Replay(Advisor(History(DEFAULTS), Controller(AdviceSection().policy())), [ticket])
    hours = range(int(batch.ts.min() // HOUR), math.ceil(end / HOUR))
    return replay.run(hours, lambda hour: requests.between(hour * HOUR, (hour + 1) * HOUR), end)


def failing(when):
    return lambda row, elapsed: row.update(outcome=Outcome.ERROR) if when(elapsed) else None


@pytest.mark.parametrize("start", [100, 250])
def test_a_ticket_that_is_long_open_does_not_delay_advice(start):
    batch = log(failing(lambda elapsed: elapsed >= start), per_second=1)
    (episode,) = replayed(batch, ONSET - 3 * HOUR)
    assert 0 < episode.started_at - (ONSET + start) <= 30


def test_lulls_that_the_agent_would_sit_out_do_not_split_a_long_episode():
    lulls = failing(lambda elapsed: elapsed < 6_000 or elapsed % 200 < 60)
    assert len(replayed(log(lulls, per_second=1, seconds=7_500), ONSET)) == 1


def test_a_budget_that_stays_overspent_is_looked_at_hourly_and_at_once_when_its_alert_changes(monkeypatch):
    looks, passed = [], ONSET + 5 * DAY + 1234
    advisor = Advisor(History(DEFAULTS), Controller(AdviceSection().policy()))
    monkeypatch.setattr(advisor, "look", lambda now, alerts: looks.append(now) or [])
    alerts = [
        Alert(
            key=AlertKey("spend", "ticket", "monthly", (), trigger), started_at=at, ended_at=end, summary=""
        )
        for trigger, at, end in (("forecast", ONSET, passed), ("100%", passed, None))
    ]
    hours = range(int(ONSET // HOUR), int(ONSET // HOUR) + 6 * 24)
    Replay(advisor, alerts).run(hours, lambda hour: Sampled.joined([]), ONSET + 6 * DAY)

    assert 24 >= sum(ONSET + 2 * DAY <= now < ONSET + 3 * DAY for now in looks) >= 23
    assert any(passed <= now <= passed + 10 for now in looks)


def test_scattered_failures_are_not_blamed_on_whichever_provider_had_the_last():
    def scattered(row, elapsed):
        turn = next(turns)
        row.update(provider=("openai", "anthropic", "google")[turn % 3])
        if turn % 20 == 0:
            row.update(outcome=Outcome.ERROR)

    turns = itertools.count()
    episodes = replayed(log(scattered, per_second=0.025, seconds=4 * HOUR), ONSET)
    assert episodes
    assert [episode.scope for episode in episodes if episode.action == "fail_over"] == []
