from contextlib import contextmanager
from itertools import count

import numpy as np
import pytest

from inferslo.ledger import database
from inferslo.ledger.store import Ledger
from inferslo.ledger.sums import ALL_TIME
from inferslo.records import Batch, Request
from inferslo.slo.periods import Period
from inferslo.slo.windows import Span

FIRST = 29_875_000
"""Four days before the clocks go back in Europe, in October 2026."""


def record(ledger, minutes, zone):
    for part in np.array_split(minutes, 40):
        batch = Batch.of([Request(ts=minute * 60.0, latency_seconds=1.0) for minute in part.tolist()])
        ledger.breakdowns.record(batch, part, part % 3 + 1, zone)


def requests(breakdown):
    return sum(breakdown.overall().outcomes().values())


@pytest.mark.parametrize("zone", ["UTC", "Europe/Berlin", "Asia/Kolkata", "Asia/Kathmandu"])
def test_local_days_stay_exact_whatever_the_order_and_after_their_hours_have_gone(zone):
    minutes = np.random.default_rng(1).integers(FIRST, FIRST + 7 * 1440, 600)
    with database.temporary() as db:
        ledger = Ledger(db)
        record(ledger, minutes[:500], zone)
        ledger.breakdowns.coarsen(FIRST + 3 * 1440)
        record(ledger, minutes[500:], zone)
        for day in range(8):
            span = Period.holding(FIRST + day * 1440, "day", zone).span
            for by_minute in (False, True):
                detail = ledger.breakdowns.detail(span, by_minute=by_minute)
                assert requests(detail.by_scope) == ((minutes >= span.start) & (minutes < span.stop)).sum()
                assert detail.by_minute.timed(ALL_TIME).values.sum() == requests(detail.by_scope)
                assert detail.covers == span


def test_a_change_of_time_zone_counts_nothing_twice_and_says_what_is_covered():
    chance = np.random.default_rng(2)
    minutes = chance.integers(FIRST, FIRST + 7 * 1440, 900)
    with database.temporary() as db:
        ledger = Ledger(db)
        for part, zone in zip(np.split(minutes, 3), ["UTC", "Asia/Kolkata", "America/Denver"], strict=True):
            record(ledger, part, zone)
        ledger.breakdowns.coarsen(FIRST + 2 * 1440)
        assert requests(ledger.breakdowns.over(ALL_TIME)) == 900
        for span in np.sort(chance.integers(FIRST, FIRST + 7 * 1440, (30, 2))).tolist():
            detail = ledger.breakdowns.detail(Span(*span), by_minute=False)
            least, most = (((minutes >= a) & (minutes < b)).sum() for a, b in (span, detail.covers))
            assert least <= requests(detail.by_scope) <= most


@pytest.mark.parametrize("meanwhile", ["nothing", "a row", "a fold", "expiry"])
@pytest.mark.parametrize("turn", [2, 10, "write"])
def test_a_fold_loses_and_doubles_nothing_whatever_comes_between_its_steps(meanwhile, turn):
    def add(rows):
        for minute in np.full((rows, 1), FIRST):
            ledger.breakdowns.record(Batch.of([Request(ts=FIRST * 60.0)]), minute, minute * 0 + 1, "UTC")

    @contextmanager
    def step(name):
        if name == turn:
            if meanwhile == "expiry":
                ledger.breakdowns.expire(FIRST + 1440)
            add(added)
        yield

    added, turns = {"nothing": 0, "a row": 1, "a fold": 200, "expiry": 5}[meanwhile], count()
    with database.temporary() as db:
        ledger = Ledger(db)
        add(70)
        ledger.breakdowns.fold(lambda: step(next(turns)), lambda: step("write"))
        assert requests(ledger.breakdowns.over(ALL_TIME)) == added + 70 * (meanwhile != "expiry")
        if meanwhile in ("nothing", "a row"):
            assert db.execute("SELECT count(*) FROM breakdowns WHERE NOT packed").fetchone() == (added,)
