"""Simulated services with a rhythm: open all day, in office hours, or for a nightly job."""

import numpy as np

from inferslo.records import NUMBERS, Batch, LabelColumn, Outcome
from inferslo.slo.health import HealthPolicy
from inferslo.slo.traffic.refused import RefusedRule
from inferslo.slo.traffic.stopped import StoppedRule
from tests.support.scenarios import DAY_MINUTES, ONSET, availability, spans

ONLY_STOPPED = HealthPolicy(no_data_severity=None, rejected_severity=None)


def at(day, hour, minute=0):
    """Day 0 is a Monday."""
    return day * DAY_MINUTES + int(hour * 60) + minute


def always(days, rate, swing=0.0):
    """Return requests a minute. With `swing`, nights are so much below `rate` and days above it."""
    return rate * (1 - swing * np.cos(np.arange(int(days * DAY_MINUTES)) * 2 * np.pi / DAY_MINUTES))


def office(days, random, rate=100, after_hours=0.0, clocks_change_on=None, first_day=0):
    """Open from 9 to 17 on weekdays, give or take 20 minutes, or with the clocks changed 10."""
    rates, jitter = np.full(days * DAY_MINUTES, float(after_hours)), 10 if clocks_change_on else 20
    for day in range(days):
        if (day + first_day) % 7 < 5:
            shift = -60 if clocks_change_on and day >= clocks_change_on else 0
            opens, closes = random.integers(-jitter, jitter + 1, 2) + shift
            rates[at(day, 9, opens) : at(day, 17, closes)] = rate
    return rates


def nightly(days, random, rate=500):
    """A job that starts at 2 and takes from half an hour to four hours."""
    rates = np.zeros(days * DAY_MINUTES)
    for day in range(days):
        rates[at(day, 2) : at(day, 2, random.integers(30, 241))] = rate
    return rates


def arrivals(rates, random, clump=1):
    """Return random arrivals, `clump` requests at a time."""
    return random.poisson(rates / clump) * clump


def silence_pages(requests, objective=None):
    """Return when each stopped-traffic page starts and ends, in minutes, as the agent would raise it."""
    rule = StoppedRule.of(
        [objective or availability()], ONLY_STOPPED, (ONSET + np.argmax(requests > 0)) * 60.0
    )
    return spans(rule.replay(ONSET + np.arange(len(requests)), requests, (ONSET + len(requests)) * 60.0))


def batch_of(*streams):
    """Each stream is (requests in each minute, refused or not, labels). Return them in order of time."""
    minute = np.concatenate([np.repeat(np.arange(len(counts)), counts) for counts, _, _ in streams])
    order = np.argsort(minute, kind="stable")
    stream = np.repeat(np.arange(len(streams)), [counts.sum() for counts, _, _ in streams])[order]
    outcome = np.array([Outcome.INVALID if refused else Outcome.OK for _, refused, _ in streams], np.uint8)
    labels = {
        name: LabelColumn(stream, [({"route": "/chat"} | each).get(name, "") for _, _, each in streams])
        for name in ("route", "model", "tenant")
    }
    numbers = dict.fromkeys(NUMBERS, np.full(len(stream), np.nan)) | {"ts": (ONSET + minute[order]) * 60.0}
    return Batch(outcome=outcome[stream], labels=labels, **numbers)


def refusal_alerts(*streams, objective=None):
    batch, rule = batch_of(*streams), RefusedRule.of([objective or availability()], HealthPolicy())
    rule.counts.add(batch, (batch.ts // 60).astype(np.int64), *batch.combinations(("route", "model")))
    return rule.replay((ONSET + len(streams[0][0])) * 60.0)


def refused_from(requests, start, stop, share, random, **labels):
    """Return two streams, in which `share` of the requests are refused from `start` up to `stop`."""
    during = (np.arange(len(requests)) >= start) & (np.arange(len(requests)) < stop)
    refused = random.binomial(requests, share * during)
    return (requests - refused, False, labels), (refused, True, labels)


def bursts(minutes, random, rate=100, every=180):
    """A scanner or a careless caller: once in `every` minutes, 1 to 30 at a fifth to five times `rate`."""
    rates = np.zeros(minutes)
    for start in range(every // 2, minutes, every):
        rates[start : start + random.integers(1, 31)] = rate * 5 ** random.uniform(-1, 1)
    return random.poisson(rates)
