import tracemalloc

import numpy as np
import pytest

from inferslo.slo.alerts import Episodes
from inferslo.slo.counts import Counts
from inferslo.slo.health import HealthPolicy
from inferslo.slo.objective import Tier
from inferslo.slo.replay import replay
from inferslo.slo.watch import Watch
from inferslo.slo.windows import Maintenance, Span
from tests.support.scenarios import ONSET, Traffic, availability, latency, spans, traffic

GROUPS = [(("model", "a"),), (("model", "b"),)]


def wild_traffic(random, minutes):
    phases = [
        (int(random.integers(1, 90)), random.choice([0, 0.1, 2, 100]), random.choice([0, 0, 0.004, 0.2, 1]))
        for _ in range(40)
    ]
    whole = traffic((1, 50, 0), *phases, seed=int(random.integers(1 << 30)))
    return Traffic(whole.minute[:minutes], whole.bad[:minutes], whole.total[:minutes])


@pytest.mark.parametrize("seed", range(9))
def test_replay_equals_stepping_the_live_evaluator(seed):
    random, minutes = np.random.default_rng(seed), 400
    alerts = ["auto", "workbook", (Tier("page", 1800, 90, 5, 3), Tier("ticket", 3600, 600, 1))][seed % 3]
    pause = ONSET + int(random.integers(minutes))
    shared = {"alerts": alerts, "maintenance": (Maintenance(once=Span(pause, pause + 25)),)}
    objectives = [availability(group_by=("model",), **shared), latency(**shared)]
    a, b, slow, junk = (wild_traffic(random, minutes) for _ in range(4))
    requests, end = a.total + b.total, a.end - 20

    def counts(rows):
        both = [np.concatenate([getattr(each, column)[rows] for each in (a, b)]) for column in vars(a)]
        group = np.repeat([0, 1], len(a.minute[rows]))
        return {"availability": Counts(GROUPS, group, *both), "latency": slow.counts(rows)}

    watch, episodes, stepped = Watch(objectives, HealthPolicy(), ONSET * 60.0), Episodes(), {}
    for index in range(minutes):
        rows, now = slice(index, index + 1), min((ONSET + index + 1) * 60.0, end)
        for name, each in counts(rows).items():
            watch.add(name, each, now)
        watch.add_lines(a.minute[rows], requests[rows], junk.bad[rows], now)
        for change in episodes.update(watch.conditions(now, episodes.open), now):
            stepped.setdefault((change.key, change.started_at), [change.summary, None])[1] = change.ended_at

    replayed = replay(objectives, counts(slice(None)), HealthPolicy(), a.minute, requests, junk.bad, end)
    assert stepped
    assert {(each.key, each.started_at): [each.summary, each.ended_at] for each in replayed} == stepped
    assert [each.started_at for each in replayed] == sorted(started_at for _, started_at in stepped)


def test_the_last_partial_minute_is_evaluated():
    outage = traffic((5, 100, 0), (1, 50, 1))
    counts, end = {"availability": outage.counts()}, outage.end - 30
    alerts = replay(
        [availability()], counts, HealthPolicy(), outage.minute, outage.total, 0 * outage.bad, end
    )
    assert spans(alerts) == [(5.5, np.inf)]


def test_a_stray_timestamp_from_1970_costs_little():
    outage = traffic((60, 100, 0), (10, 100, 1), (60, 100, 0), before=1)
    stray = Traffic(np.append(outage.minute, 0), np.append(outage.bad, 1), np.append(outage.total, 1))
    tracemalloc.start()
    counts = {"availability": stray.counts()}
    alerts = replay(
        [availability()], counts, HealthPolicy(), stray.minute, stray.total, 0 * stray.bad, outage.end
    )
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert spans(alert for alert in alerts if alert.key.kind == "burn") == [(1, 14)]
    assert peak < 20_000_000


def test_no_traffic_raises_nothing():
    nothing = np.zeros(0, dtype=np.int64)
    counts = {"availability": Counts([], nothing, nothing, nothing, nothing)}
    assert replay([availability()], counts, HealthPolicy(), nothing, nothing, nothing, ONSET * 60.0) == []
