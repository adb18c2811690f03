"""Prints the manual's tables for stopped and refused traffic: `python -m benchmarks.uncounted_outages`."""

import numpy as np

from tests.support.rhythms import (
    always,
    arrivals,
    at,
    bursts,
    nightly,
    office,
    refusal_alerts,
    refused_from,
    silence_pages,
)
from tests.support.scenarios import spans

SEEDS = 100
MONTHS = 10


def stops(rates, start, random):
    rates[start:] = 0
    return [first - start for first, _ in silence_pages(arrivals(rates, random)) if first >= start]


def refuses(rate, share, tenants, random):
    requests = (arrivals(always(1.25, rate / len(tenants)), random) for _ in tenants)
    streams = (
        refused_from(each, at(1, 0), at(2, 0), share, random, tenant=name)
        for each, name in zip(requests, tenants, strict=True)
    )
    return [first - at(1, 0) for first, _ in spans(refusal_alerts(*(one for two in streams for one in two)))]


def silent(rates, random, clump=1):
    return [first for first, _ in silence_pages(arrivals(rates, random, clump)) if first >= at(1, 0)]


def pestered(rates, random, clump=1, **labels):
    tenants = "ab" if "tenant" in labels else ["", ""]
    served = [(arrivals(rates / 2, random, clump), False, {"tenant": name}) for name in tenants]
    return refusal_alerts(*served, (bursts(len(rates), random, 30, every=185), True, labels))


OUTAGES = {
    **{f"{n} a minute stop, after 2 h": lambda r, n=n: stops(always(1, n), 120, r) for n in (100, 5, 3, 1)},
    "100 a minute stop, after 8 days": lambda r: stops(always(9, 100), at(8, 11), r),
    "Office hours, stops on day 4 at 11:00": lambda r: stops(office(4, r), at(3, 11), r),
    "Office hours, dead at opening, week 2": lambda r: stops(office(9, r), at(8, 8, 30), r),
    **{
        f"{rate} a minute, {share:.0%} refused, {len(tenants)} tenants": (
            lambda r, given=(rate, share, tenants): refuses(*given, r)
        )
        for rate, share in ((100, 1), (100, 0.41), (10, 1), (10, 0.41), (1, 1))
        for tenants in ([""], "abcd")
    },
}
CALM = {
    "Office hours": lambda r: silent(office(30, r), r),
    "Office hours, 1 a minute otherwise": lambda r: silent(office(30, r, after_hours=1), r),
    "Office hours, clocks change": lambda r: silent(office(30, r, clocks_change_on=14), r),
    "Nightly job": lambda r: silent(nightly(30, r), r),
    **{f"{n:.2f} a minute": lambda r, n=n: silent(always(30, n, 0.5), r) for n in (1 / 6, 1, 2, 5)},
    **{f"{n} a minute, in tens": lambda r, n=n: silent(always(30, n), r, 10) for n in (10, 20, 30, 50)},
    **{
        f"{who}, {when}": lambda r, make=make, given=(clump, labels): pestered(
            make(r), r, given[0], **given[1]
        )
        for who, labels in (("Scanner", {"route": "/.env"}), ("Tenant", {"tenant": "x"}), ("Caller", {}))
        for when, make, clump in (
            ("all day", lambda _: always(30, 30, 0.5), 1),
            ("all day, in fives", lambda _: always(30, 30, 0.5), 5),
            ("office hours", lambda r: office(30, r, 30), 1),
        )
    },
}

if __name__ == "__main__":
    for name, outage in OUTAGES.items():
        firsts = [pages[0] for seed in range(SEEDS) if (pages := outage(np.random.default_rng(seed)))]
        times = f", median {np.median(firsts):g}, slowest {max(firsts):g}" if firsts else ""
        print(f"{name}: {len(firsts)} of {SEEDS} page{times}")
    for name, month in CALM.items():
        print(
            f"{name}: {sum(len(month(np.random.default_rng(s))) for s in range(MONTHS))} in {MONTHS} months"
        )
