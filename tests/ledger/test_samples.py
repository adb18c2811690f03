import random

import pytest

from inferslo.ledger import database, samples
from inferslo.ledger.sample_cells import Rollup, Summary
from inferslo.ledger.store import Ledger
from inferslo.ledger.sums import ALL_TIME
from inferslo.records import Sample
from inferslo.slo.windows import Span
from inferslo.units import DAY, HOUR, MINUTE

START = 20_000 * DAY
FIRST = START // MINUTE
GAUGE, COUNTER = ("power", (("uuid", "a"),)), ("energy_total", ())


@pytest.fixture
def ledger():
    with database.temporary() as db:
        yield Ledger(db)


def store(ledger, readings, key=GAUGE):
    rollup = Rollup()
    rollup.add(Sample(at, *key, value) for at, value in readings)
    return ledger.samples.add(rollup.take())


def test_a_large_counter_keeps_small_increases_across_its_reset(ledger):
    store(ledger, zip(range(START, START + DAY, 30), [1e12, 1e12 + 1, 1e12 + 3, 4, 9], strict=False), COUNTER)

    assert ledger.samples.over(ALL_TIME)[COUNTER].sum == 1 + 2 + 4 + 5
    assert [ledger.samples.over(Span(FIRST + n, FIRST + n + 1))[COUNTER].sum for n in range(3)] == [1, 6, 5]


def test_any_span_sums_up_as_the_readings_do_before_and_after_packing(ledger):
    chance = random.Random(1)
    readings = [(at, chance.randrange(700)) for at in range(START, START + 4 * DAY, 50)]
    for first in range(0, len(readings), 25):
        store(ledger, readings[first : first + 25])

    for now, step in (
        (START, 1),
        (START + 3 * DAY + HOUR, 1),
        (START + 16 * DAY, 15),
        (START + 99 * DAY, 15),
    ):
        ledger.samples.expire(now)
        for _ in range(15):
            span = Span(*sorted(chance.sample(range(FIRST, FIRST + 4 * 1440, step), 2)))
            inside = [value for at, value in readings if span.start <= at // MINUTE < span.stop]
            assert ledger.samples.over(span) == {
                GAUGE: Summary(len(inside), sum(inside), max(inside), inside[-1])
            }

    assert len(ledger.samples.cells(ALL_TIME, list(ledger.samples.keys()))) == 4 * 96
    ledger.samples.expire(START + 410 * DAY)
    assert ledger.samples.over(ALL_TIME) == {}


def test_a_reading_for_a_day_that_is_already_packed_still_counts(ledger):
    store(ledger, [(START, 1)])
    ledger.samples.expire(START + 2 * DAY)
    store(ledger, [(START + 5, 3)])
    assert ledger.samples.over(ALL_TIME) == {GAUGE: Summary(2, 4, 3, 3)}


def test_what_does_not_fit_is_dropped_and_counted(ledger, monkeypatch):
    monkeypatch.setattr(samples, "MAX_SERIES", 1)
    assert store(ledger, [(START, 1)]) == 0
    assert store(ledger, [(START, 1)], COUNTER) == 1
    assert store(ledger, [(START + MINUTE, 1e300)]) == 1
    assert ledger.samples.over(ALL_TIME) == {GAUGE: Summary(1, 1, 1, 1)}
