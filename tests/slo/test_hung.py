import math
from itertools import count

import pytest

from inferslo.slo.hung.probes import ProbeWatch, Result
from inferslo.slo.hung.servers import Activity, ServerWatch
from inferslo.slo.hung.verdicts import Memory, conditions

NEVER = -math.inf


class Gauges:
    """A server's watch on default settings, read every five seconds."""

    def __init__(self):
        self.watch, self.now = ServerWatch(60, 600, 20, Memory()), 0

    def until_hung(self, reading, limit=3600):
        """Return how long it took, or None."""
        for seconds in range(5, limit + 1, 5):
            self.now += 5
            reading(self.watch, self.now)
            if self.watch.memory.hung:
                return seconds
        return None


def showing(waiting=0, running=0, steps=None, live=True):
    return lambda watch, at: watch.answered(
        at, [Activity("", waiting, running, (next(steps or count()),), live)]
    )


def silent(process_answers=False, serving=False):
    return lambda watch, at: watch.timed_out(
        at, process_answers=process_answers, served_at=at if serving else NEVER
    )


@pytest.mark.parametrize(
    ("reading", "seconds"),
    [
        pytest.param(showing(), None, id="idle"),
        pytest.param(showing(9, 1, count()), None, id="one long generation"),
        pytest.param(showing(9, 1), 65, id="work stands still"),
        pytest.param(showing(0, 1), 65, id="one request stands still"),
        pytest.param(showing(3, live=False), 605, id="no live counter"),
        pytest.param(silent(), 65, id="frozen"),
        pytest.param(silent(process_answers=True), 605, id="one long step"),
        pytest.param(silent(serving=True), None, id="only the page is slow"),
        pytest.param(ServerWatch.failed, None, id="refused"),
    ],
)
def test_what_gauges_page_for_and_when(reading, seconds):
    gauges = Gauges()
    assert gauges.until_hung(showing(), 600) is None
    assert gauges.until_hung(reading) == seconds


def test_a_url_that_never_answered_is_not_hung():
    assert Gauges().until_hung(silent()) is None


def test_one_missed_health_check_in_a_long_step_is_not_a_freeze():
    gauges = Gauges()
    for reading, seconds in ((showing(), 5), (silent(True), 120), (silent(), 10), (silent(True), 120)):
        assert gauges.until_hung(reading, seconds) is None


def test_one_stuck_engine_does_not_hide_behind_another():
    gauges = Gauges()

    def reading(watch, at):
        watch.answered(
            at, [Activity("m engine 0", 0, 4, (at,), True), Activity("m engine 1", 2, 1, (7,), True)]
        )

    assert gauges.until_hung(reading) == 65
    assert gauges.watch.memory.hung == (
        "has made no progress for 60 s with 1 request running and 2 requests waiting (m engine 1)"
    )


def test_a_jump_of_the_clock_is_no_stall():
    gauges = Gauges()
    gauges.until_hung(showing(1), 5)
    gauges.now += 86_400
    assert gauges.until_hung(showing(1), 10) is None


def test_a_page_outlasts_the_kill_and_ends_when_the_server_is_back():
    gauges = Gauges()
    gauges.until_hung(showing(1))
    assert gauges.until_hung(ServerWatch.failed, 5)
    assert gauges.until_hung(showing(), 5) is None


def probing(result, *, worked=True, busy=False, patience=0, watch=None):
    """Return when the page and the ticket come, for probes every 30 s of which the first starts at 0."""
    watch, first = watch or ProbeWatch(60, 300, 120, Memory(worked)), {}
    took = 30 if "timeout" in result else 0.1
    for at in (started + took for started in range(0, 1800, 30)):
        watch.hear(Result(result), "why", at, took, alive_at=at - 2 if busy else NEVER, patience=patience)
        for condition in conditions({}, {"p": watch.memory}):
            first.setdefault(condition.key.severity, int(at))
    return first


@pytest.mark.parametrize(
    ("result", "situation", "expected"),
    [
        ("ok", {}, {}),
        ("timeout", {}, {"page": 60}),
        ("timeout", {"worked": False}, {"page": 60}),
        ("timeout", {"busy": True}, {"ticket": 600}),
        ("timeout", {"patience": 600}, {"page": 600}),
        ("connect_timeout", {}, {"page": 60}),
        ("connect_timeout", {"worked": False}, {"ticket": 600}),
        ("server_error", {"busy": True}, {"page": 60}),
        ("cut_short", {}, {"page": 60}),
        ("unexpected_reply", {}, {"page": 60}),
        ("unexpected_reply", {"worked": False}, {"ticket": 600}),
        ("garbled", {"worked": False}, {"ticket": 600}),
        ("unreachable", {}, {"page": 300}),
        ("unreachable", {"worked": False}, {"ticket": 600}),
        ("unavailable", {}, {"page": 300}),
        ("unavailable", {"busy": True}, {"ticket": 600}),
        ("rejected", {}, {"ticket": 600}),
        ("no_key", {}, {"ticket": 600}),
        ("rate_limited", {}, {"ticket": 600}),
    ],
)
def test_what_probes_page_for_and_when(result, situation, expected):
    assert probing(result, **situation) == expected


def test_one_failure_never_pages_however_long_it_took():
    watch = ProbeWatch(60, 300, 1200, Memory(True))
    for at, result in enumerate([Result.TIMEOUT, Result.OK] * 3):
        watch.hear(result, "why", at * 600, 300, alive_at=NEVER, patience=0)
        assert watch.memory.hung is None


def test_the_token_cap_neither_starts_a_page_nor_ends_one_without_a_sign_of_life():
    watch = ProbeWatch(60, 300, 120, Memory(True))
    watch.paused(0, alive_at=NEVER)
    assert watch.memory.hung is None
    probing("timeout", watch=watch)
    watch.paused(2000, alive_at=NEVER)
    assert watch.memory.hung
    watch.paused(2030, alive_at=2020)
    assert watch.memory.hung is None


def test_a_hung_server_whose_queue_has_filled_and_answers_429_is_still_hung():
    watch = ProbeWatch(60, 300, 120, Memory(True))
    probing("timeout", watch=watch)
    watch.hear(Result.RATE_LIMITED, "why", 1830, 0.1, alive_at=NEVER, patience=0)
    assert watch.memory.hung
    watch.hear(Result.RATE_LIMITED, "why", 1860, 0.1, alive_at=1840, patience=0)
    assert watch.memory.hung is None
