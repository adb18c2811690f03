"""A replay raises what the live agent does, however requests fall within a minute."""

from pathlib import Path
from random import Random

import numpy as np
import pytest

from inferslo.records import Batch, Outcome, Request
from inferslo.slo.bursts import TICK_SECONDS, Ticks
from inferslo.slo.judge import judge
from inferslo.slo.objective import Tier
from inferslo.slo.replay import replay
from tests.support.scenarios import NO_HEALTH_ALERTS, ONSET, availability, spans
from tests.support.traffic import NOON, lines
from tests.support.watching import Watcher

MINUTES = 30


def test_failures_that_a_flood_of_successes_hides_within_the_minute(stepped, cli):
    agent = stepped()
    for count, seconds, status in [(10, 60, "ok")] * 12 + [(8, 4, 500), (2000, 50, "ok"), (50, 300, "ok")]:
        agent.append(lines(count, agent.now, seconds, status=status))
        agent.step(seconds)
    [live] = [alert for alert in agent.engine.alerts_since(0) if alert.key.severity == "page"]
    assert live.started_at == NOON + 724

    shuffled = agent.log.read_text().splitlines(keepends=True)
    Random(1).shuffle(shuffled)
    Path("shuffled.log").write_text("".join(shuffled))
    for log in (agent.log, "shuffled.log"):
        alerts = cli("backtest", log, "--format", "json").json()["alerts"]
        assert [a["started_at"] for a in alerts if a["severity"] == "page"] == ["2026-03-01T12:12:04Z"]
        incidents = cli("report", log, "--format", "json").json()["incidents"]
        assert [(one["severity"], one["bad_requests"]) for one in incidents] == [("page", 8)]


def bursty(random):
    """Return when requests end and which fail: a trickle, and failures with floods about them."""
    parts = [(random.uniform(0, MINUTES * 60, random.choice([60, 300])), False)]
    for start in random.uniform(300, (MINUTES - 2) * 60, 2):
        parts.append((start + random.uniform(0, 4, random.integers(3, 14)), True))
        parts.append((start + random.uniform(-5, 15) + random.uniform(0, 8, random.choice([0, 3000])), False))
    seconds = np.concatenate([times for times, _ in parts])
    return seconds, np.concatenate([np.full(len(times), failed) for times, failed in parts])


def replayed(objective, seconds, failed, ticks):
    ts = ONSET * 60 + seconds
    batch = Batch.of([Request(outcome=Outcome.OK), Request(outcome=Outcome.ERROR)]).take(failed.astype(int))
    for rows in np.array_split(np.argsort(ts), 7) if ticks else ():
        ticks.add(judge(objective, batch.take(rows)), ts[rows])
    counts = judge(objective, batch).counts((ts // 60).astype(np.int64))
    lines, end = (counts.minute, counts.total, 0 * counts.total), (ONSET + MINUTES) * 60.0
    name = objective.name
    alerts = replay([objective], {name: counts}, NO_HEALTH_ALERTS, *lines, end, ticks and {name: ticks})
    return spans(alert for alert in alerts if alert.key.severity == "page")


@pytest.mark.parametrize("alerts", ["auto", "workbook", (Tier("page", 600, 120, 30, 4),)])
def test_live_and_replayed_pages_start_within_a_minute_of_each_other(alerts, monkeypatch):
    monkeypatch.setattr("inferslo.slo.bursts._MAX_ROWS", 150)
    objective, missed_by_whole_minutes = availability(alerts=alerts), 0
    for seed in range(12):
        seconds, failed = bursty(np.random.default_rng(seed))
        tick, watcher = (seconds // TICK_SECONDS).astype(int), Watcher(objective)
        bad, total = (np.bincount(tick, each, MINUTES * 30).astype(int) for each in (failed, None))
        for index in range(MINUTES * 30):
            if total[index]:
                watcher.see(bad[index], total[index], at=index / 30)
            if total[index] or index % 30 == 29:
                watcher.look((index + 0.99) / 30)
            if index % 30 == 29:
                watcher.look((index + 1) / 30)
        live, pages = watcher.spans(), replayed(objective, seconds, failed, Ticks())
        # A page that ends and starts again within a minute is one page to a replay.
        assert all(any(first - 1 <= start <= last for first, last in pages) for start, _ in live), seed
        assert all(any(abs(first - start) <= 1 for start, _ in live) for first, _ in pages), seed
        missed_by_whole_minutes += len(replayed(objective, seconds, failed, None)) < len(pages)
    assert missed_by_whole_minutes
