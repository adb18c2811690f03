"""Counts within the minute, so that a replay sees the bursts that the live agent does."""

from typing import NamedTuple

import numpy as np

from inferslo.records import Floats, Ints, Labels
from inferslo.slo import policy
from inferslo.slo.burn import SEVERITIES, BurnRule
from inferslo.slo.grouping import sum_by
from inferslo.slo.judge import Verdicts
from inferslo.slo.timeline import View, latch
from inferslo.units import MINUTE

TICK_SECONDS = 2
"""How often the live agent evaluates."""
TICKS = MINUTE // TICK_SECONDS

_GROUP_BITS = 24
_MAX_ROWS = 200_000
_MINUTES_AT_ONCE = 500


class Minutes(NamedTuple):
    """One group's counts, in any order."""

    minute: Ints
    bad: Ints
    total: Ints


class Ticks:
    """One objective's requests by group and tick. Of a large log, only the worst minutes are kept."""

    def __init__(self) -> None:
        self._groups: dict[Labels, int] = {}
        self._parts = [np.zeros((3, 0), dtype=np.int64)]
        self._size = 0

    def add(self, verdicts: Verdicts, ts: Floats) -> None:
        # `counts` adds up by any unit of time.
        counts = verdicts.counts((ts / TICK_SECONDS).astype(np.int64))
        groups = np.array(
            [self._groups.setdefault(each, len(self._groups)) for each in counts.groups], np.int64
        )
        # By minute first, so that the ticks of one group's minute are side by side.
        minute, tick = np.divmod(counts.minute, TICKS)
        cell = ((minute << _GROUP_BITS) + groups[counts.group]) * TICKS + tick
        if self._size > _MAX_ROWS:
            self._thin(int(minute.min(initial=np.iinfo(np.int32).max)))
        self._parts.append(np.array([cell, counts.bad, counts.total]))
        self._size += len(cell)

    def so_far(self, group: Labels, minute: Ints, bad: Ints, total: Ints) -> tuple[Ints, Ints]:
        """Return how many of each minute's `bad` and `total` had ended by each of its ticks.

        Requests whose ticks were not kept are taken to be evenly spread.
        """
        rows = self._merged()
        number = self._groups.setdefault(group, len(self._groups))
        wanted = (((minute << _GROUP_BITS) + number) * TICKS)[:, None] + np.arange(TICKS)
        rows = np.pad(rows, ((0, 0), (0, 1)), constant_values=np.iinfo(np.int64).max)
        found = rows[0].searchsorted(wanted)
        known = (rows[1:, found] * (rows[0, found] == wanted)).cumsum(axis=2)
        known[1] -= known[0]
        rest = np.array([bad, total - bad])[:, :, None] - known[:, :, -1:]
        bad, good = known + np.maximum(rest, 0) * np.arange(1, TICKS + 1) // TICKS
        return bad, bad + good

    def _merged(self) -> Ints:
        if len(self._parts) > 1:
            cell, bad, total = np.concatenate(self._parts, axis=1)
            cells, _, sums = sum_by(cell, bad, total)
            self._parts = [np.array([cells, *(each.astype(np.int64) for each in sums)])]
        return self._parts[0]

    def _thin(self, reading: int) -> None:
        """Keep the minute that is being read, and half the rows' worth of those with most bad requests."""
        rows = self._merged()
        cells, lengths, (bad,) = sum_by(rows[0] // TICKS, rows[1])
        worth = np.where(cells >> _GROUP_BITS == reading, np.inf, bad)
        order = np.argsort(-worth, kind="stable")
        kept = np.zeros(len(cells), dtype=np.bool_)
        kept[order[lengths[order].cumsum() <= _MAX_ROWS // 2]] = True
        self._parts = [rows[:, np.repeat(kept & (worth > 0), lengths)]]
        self._size = self._parts[0].shape[1]


def with_bursts(
    rule: BurnRule, ticks: Ticks, group: Labels, counts: Minutes, moments: Floats, view: View
) -> tuple[Floats, View]:
    """Add to the whole minutes each moment at which an alert starts that they alone would miss."""
    minute, _, sums = sum_by(*counts)
    bad, total = (each.astype(np.int64) for each in sums)
    running = np.pad(np.cumsum([bad, total], axis=1), ((0, 0), (1, 0)))
    rows = np.flatnonzero((bad > 0) & (minute * MINUTE < moments[-1]))
    # Within a minute, each window reaches back as far as it did at that minute's start.
    first = minute.searchsorted((minute[rows] * MINUTE + 1 - np.array(rule.windows)[:, None]) // MINUTE)
    earlier = running[:, None, rows] - running[:, first]
    worst = View(rule.windows, *(earlier + bad[rows]))
    start, stop = (moments.searchsorted(minute[rows] * MINUTE + offset) for offset in (0, 1))
    found, columns = [moments], [np.array([list(view.bad.values()), list(view.total.values())])]
    covered = np.zeros(len(rows), dtype=np.bool_)
    for severity in SEVERITIES:
        is_open = latch(*rule.judge(view, severity, False))
        covered |= is_open[stop] | is_open[start] & (start < stop)
        possible = np.zeros_like(covered)
        for tier in (tier for tier in policy.tiers(rule.objective) if tier.severity == severity):
            long = tier.long_seconds
            over = worst.ratio[long] > policy.threshold(rule.objective, tier)
            possible |= over & (worst.bad[long] >= tier.min_bad)
        cases = np.flatnonzero(possible & ~covered)
        for offset in range(0, len(cases), _MINUTES_AT_ONCE):
            part = cases[offset : offset + _MINUTES_AT_ONCE]
            picked = rows[part]
            so_far = np.array(ticks.so_far(group, minute[picked], bad[picked], total[picked]))
            within = earlier[:, :, part, None] + so_far[:, None]
            flat = View(rule.windows, *within.reshape(2, len(rule.windows), -1))
            starts = rule.judge(flat, severity, False).starts.reshape(-1, TICKS)
            hit = np.flatnonzero(starts.any(axis=1))
            tick = starts[hit].argmax(axis=1)
            found.append(minute[picked[hit]] * MINUTE + np.minimum((tick + 1.0) * TICK_SECONDS, MINUTE - 1))
            columns.append(within[:, :, hit, tick])
    every = np.concatenate(found)
    order = np.argsort(every, kind="stable")
    return every[order], View(rule.windows, *np.concatenate(columns, axis=2)[:, :, order])
