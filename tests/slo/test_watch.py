import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inferslo.slo.counts import Tally
from inferslo.slo.objective import Tier
from inferslo.slo.windows import Maintenance, Span, trailing
from tests.support.scenarios import DAY_MINUTES, ONSET, availability, latency, traffic
from tests.support.watching import Watcher

PAGE = [("burn", "page", "availability")]
CLEAN_DAY = (DAY_MINUTES, 100, 0)

both_policies = pytest.mark.parametrize("alerts", ["auto", "workbook"])


def test_a_page_carries_its_counts():
    watcher = Watcher(availability()).load(traffic(CLEAN_DAY, before=1))
    watcher.run(10, 15, 100)
    [alert] = watcher.episodes.open.values()
    assert alert.summary == (
        "availability is burning its 30d budget 150 times too fast: "
        "150 of 1,000 requests failed in the last 10 minutes"
    )
    assert alert.details == {"bad": "150", "total": "1000", "burn_rate": "150", "window": "10m"}


def test_each_group_has_its_own_alert():
    watcher = Watcher(latency(group_by=("model",)), at=10)
    for model, share in (("small", 0), ("large", 1), ("tiny", 0)):
        watcher.watch.add("latency", traffic((10, 10, share)).counts(group=(("model", model),)), watcher.now)
    watcher.look()
    [alert] = watcher.episodes.open.values()
    assert alert.key.group == (("model", "large"),)
    assert alert.summary.startswith("latency (model=large) is burning")
    assert watcher.watch.tallies("latency", watcher.now)[(("model", "tiny"),)][300] == Tally(0, 50)


def test_tallies_cover_five_minutes_and_an_hour_even_without_alerts():
    watcher = Watcher(availability(alerts="off")).load(traffic((90, 10, 0.1), before=1))
    assert watcher.watch.tallies("availability", watcher.now) == {
        (): {300: Tally(5, 50), 3600: Tally(60, 600)}
    }


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.floats(-3, 20), st.integers(-80, 5), st.integers(0, 9)), max_size=30))
def test_windows_equal_a_recount_in_any_order_and_on_a_stepping_clock(steps):
    watcher, rows = Watcher(availability(alerts=(Tier("page", 7200, 90, 10),))), []
    for step, age, bad in steps:
        watcher.at += step
        watcher.see(bad, 10, at=watcher.at + age)
        rows.append((ONSET + int((watcher.at + age) // 1), Tally(bad, 10)))
        for seconds, tally in watcher.watch.tallies("availability", watcher.now)[()].items():
            span = trailing(seconds, watcher.now)
            assert tally == sum((each for minute, each in rows if span.start <= minute < span.stop), Tally())


def test_a_clock_that_jumps_a_year_and_back_loses_nothing():
    watcher = Watcher(availability())
    assert watcher.run(3, 50, 100) == PAGE
    watcher.look(365 * DAY_MINUTES)
    assert watcher.look(3) == PAGE


def test_rows_far_from_the_clock_change_nothing():
    watcher = Watcher(availability(maintenance=(Maintenance(weekdays=(3,), minutes=60),)))
    watcher.run(5, 0, 100)
    for at in (-ONSET, 4386, 10**9):
        assert watcher.see(500, 500, at=at).look() == []
    assert watcher.watch.tallies("availability", watcher.now)[()][3600] == Tally(0, 500)


@both_policies
def test_maintenance_counts_for_nothing(alerts):
    watcher = Watcher(availability(alerts=alerts, maintenance=(Maintenance(once=Span(ONSET, ONSET + 30)),)))
    watcher.run(30, 100, 100)
    watcher.run(10, 0, 100)
    assert watcher.alerts == {}
    assert watcher.watch.tallies("availability", watcher.now)[()][3600] == Tally(0, 1000)


@both_policies
def test_no_page_starts_during_maintenance(alerts):
    watcher = Watcher(
        availability(alerts=alerts, maintenance=(Maintenance(once=Span(ONSET + 1, ONSET + 3)),))
    )
    watcher.run(4, 100, 100)
    assert watcher.spans() == [(3, np.inf)]


@both_policies
@pytest.mark.parametrize("started", [0, -600], ids=["at start-up", "late"])
@pytest.mark.parametrize("ago", [2, 3, 10, 25])
def test_catching_up_never_pages_for_an_incident_that_is_over(alerts, started, ago):
    watcher = Watcher(availability(alerts=alerts), at=started)
    watcher.at = 0
    backlog = traffic(CLEAN_DAY, (10, 100, 1), (ago, 100, 0), before=3)
    for first in range(0, len(backlog.minute), 145):
        watcher.load(backlog, slice(first, first + 145)).look()
    for _ in range(4):
        watcher.run(9, 0, 100)
        watcher.run(1, 1, 100)
    assert watcher.spans() == []


@both_policies
@pytest.mark.parametrize(("minutes", "share"), [(10, 1), (10, 0.15), (300, 0.01)])
def test_an_incident_that_a_backlog_shows_to_be_going_on_pages_at_once(alerts, minutes, share):
    backlog = traffic(CLEAN_DAY, (minutes, 100, share), before=2)
    assert Watcher(availability(alerts=alerts)).load(backlog).look() == PAGE


@both_policies
def test_an_open_page_carries_on_after_a_restart(alerts):
    objective, history = availability(alerts=alerts), traffic(CLEAN_DAY, (10, 100, 1), (3, 100, 0), before=1)
    before = Watcher(objective, at=10).load(history, history.minute < ONSET + 10)
    assert before.look() == PAGE
    after = Watcher(objective, at=13, still_open=before.episodes.open.values())
    assert after.load(history, history.minute * 60 >= after.now - after.watch.history_seconds).look() == PAGE
    assert after.alerts == {}


def test_groups_that_have_left_every_window_are_forgotten_and_the_rest_keep_their_counts():
    watcher = Watcher(availability(group_by=("tenant",), alerts=(Tier("page", 600, 300, 10),)))
    for minute in range(400):
        for tenant, bad in ((f"passing-{minute}", 0), ("failing", 5)):
            counts = traffic((minute, 0, 0), (1, 5, bad / 5)).counts(slice(-1, None), (("tenant", tenant),))
            watcher.watch.add("availability", counts, watcher.now)
        watcher.look(minute + 1)
    tallies = watcher.watch.tallies("availability", watcher.now)
    assert len(tallies) < 130
    assert tallies[(("tenant", "failing"),)][3600].bad == 300
    assert [key.group for key, _ in watcher.alerts] == [(("tenant", "failing"),)]
