"""Decides which label combinations are counted by name when there are too many. The rest are `other`.

A place goes to what is failing, and then to what is busiest. docs/limits.md has the rules.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from inferslo.records import OTHER, Floats, Ints, Labels, Mask
from inferslo.units import DAY_MINUTES

_HALF_LIFE_MINUTES = DAY_MINUTES
_IDLE_MINUTES = 7 * DAY_MINUTES
_MIN_BUSIER_FACTOR = 2
"""How many times as busy a newcomer has to be, so that near equals do not keep changing places."""
_LEAD_REQUESTS = 10
"""And by how many requests more, since small counts double by chance."""
_FAILING_FROM, _MAX_EXCESS = 2.5, 10.0
_SAFE_FROM_FAILING_MINUTES, _SAFE_FROM_BUSY_MINUTES = 15, 360
"""How long a place is kept after its last failure, so that its alert can run its course."""
_MIN_DAILY_CHANGES = 2000


class Traffic(NamedTuple):
    """Requests, each with the index of its labels."""

    codes: Ints
    minute: Ints
    amount: Floats | None = None
    """What each used, where that measures how busy it is. Otherwise requests are counted."""
    valid: Mask | None = None
    """The others, such as a scanner's 404s, make nothing busy and never take more than half the places."""
    bad: Mask | None = None
    tolerated: float = 0.0
    """The share of bad requests beyond which a combination is failing."""


class Activity(Struct, array_like=True):
    """Stored as an array: add fields at the end, with defaults."""

    minute: int = 0
    """Of its last request."""
    recent: float = 0.0
    """How busy it was then. What came a day earlier counts half."""
    total: float = 0.0
    excess: float = 0.0
    """Bad requests beyond the tolerated share, as a running sum that never falls below zero."""
    failed_minute: int = -_IDLE_MINUTES

    def at(self, minute: int) -> float:
        return self.recent * math.exp2(-max(minute - self.minute, 0) / _HALF_LIFE_MINUTES)

    @property
    def rank(self) -> float:
        """A sort key for how busy it is, which compares alike at any moment."""
        return math.log2(self.recent) + self.minute / _HALF_LIFE_MINUTES if self.recent > 0 else -math.inf

    @property
    def is_failing(self) -> bool:
        return self.excess >= _FAILING_FROM and self.failed_minute == self.minute

    def add(self, minute: int, amount: float, excess: float) -> None:
        if minute >= self.minute:
            self.recent = self.recent * math.exp2((self.minute - minute) / _HALF_LIFE_MINUTES) + amount
            self.minute = minute
        else:
            self.recent += amount * math.exp2((minute - self.minute) / _HALF_LIFE_MINUTES)
        self.total += amount
        if excess > 0 or self.excess:
            self.excess = min(max(self.excess + excess, 0), _MAX_EXCESS)
            if excess > 0 and self.excess >= _FAILING_FROM:
                self.failed_minute = max(minute, self.failed_minute)


def other_for(key: Labels) -> Labels:
    return tuple((label, OTHER) for label, _ in key)


def is_other(key: Labels) -> bool:
    return bool(key) and all(value == OTHER for _, value in key)


class Places:
    def __init__(self, most: int) -> None:
        self.most = most
        self.holders: dict[Labels, Activity] = {}
        self.entered: list[Labels] = []
        """Those that got a place in the last call, as `left` are those that lost one. One may be in both."""
        self.left: dict[Labels, Activity] = {}
        self._waiting: dict[Labels, Activity] = {}
        """Some of those that count as `other`, the most recently seen last."""
        self._day = self._changes_today = 0

    def admit(self, keys: Sequence[Labels], traffic: Traffic) -> list[Labels]:
        """Return `keys`, with `other` in place of those that have requests and no place."""
        self.entered, self.left = [], {}
        newcomers: dict[Labels, int] = {}
        other = other_for(keys[0]) if keys else ()
        for code, first, last, amount, excess in _by_code(traffic):
            if (activity := self.holders.get(key := keys[code])) is None:
                if key == other:
                    continue
                activity = self._waiting[key] = self._waiting.pop(key, Activity())
                newcomers.setdefault(key, first // DAY_MINUTES)
            activity.add(last, amount, excess)
        while len(self.holders) > self.most:  # The limit has been lowered.
            self._vacate(min(self.holders, key=lambda key: self.holders[key].rank))
        if not newcomers:
            return list(keys)
        # Day by day, so that those who took turns in a long backlog all keep their names.
        lead = _LEAD_REQUESTS if traffic.amount is None else 0
        for day, arrivals in groupby(sorted(newcomers, key=newcomers.__getitem__), newcomers.__getitem__):
            if day != self._day:
                self._day, self._changes_today = day, 0
            self._assign_places(list(arrivals), lead)
        self._trim_waiting()
        unplaced = newcomers.keys() - self.entered
        return [other if key in unplaced else key for key in keys]

    def _assign_places(self, arrivals: list[Labels], lead: float) -> None:
        waiting, contenders = self._waiting, []
        for key in sorted(arrivals, key=lambda k: (waiting[k].is_failing, waiting[k].rank), reverse=True):
            if len(self.holders) < (self.most if waiting[key].recent else self.most // 2):
                self._enter(key)
            elif waiting[key].recent:
                contenders.append(key)
        if not contenders:
            return
        now = max(waiting[key].minute for key in contenders)
        held = sorted(self.holders.items(), key=lambda h: (now - h[1].minute < _IDLE_MINUTES, h[1].rank))
        # Each change leaves a name in the ledger. Failures may use twice the allowance.
        allowance = max(4 * self.most, _MIN_DAILY_CHANGES)
        for failing, group in groupby(contenders, lambda key: waiting[key].is_failing):
            safe = _SAFE_FROM_FAILING_MINUTES if failing else _SAFE_FROM_BUSY_MINUTES
            exposed = (h for h in held if h[0] in self.holders and abs(now - h[1].failed_minute) >= safe)
            for key, (weakest, holder) in zip(list(group), exposed, strict=False):
                if self._changes_today >= allowance * (1 + failing):
                    break
                if _displaces(waiting[key], holder, lead):
                    self._changes_today += 1
                    self._vacate(weakest)
                    self._enter(key)

    def _enter(self, key: Labels) -> None:
        self.holders[key] = self._waiting.pop(key)
        self.entered.append(key)

    def _vacate(self, key: Labels) -> None:
        self.left[key] = self._waiting[key] = self.holders.pop(key)

    def _trim_waiting(self) -> None:
        """Keep the busiest, the failing, and the latest, which have had no time to become either."""
        waiting, room = self._waiting, max(self.most, 500)
        if len(waiting) > 4 * room:
            strongest = sorted(waiting, key=lambda key: waiting[key].rank)[-room:]
            failing = sorted(waiting, key=lambda key: waiting[key].excess)[-room:]
            kept = {*strongest, *failing, *islice(reversed(waiting), room)}
            self._waiting = {key: activity for key, activity in waiting.items() if key in kept}


def _displaces(newcomer: Activity, holder: Activity, lead: float) -> bool:
    later = max(newcomer.minute, holder.minute)
    if newcomer.minute - holder.minute >= _IDLE_MINUTES or not holder.recent:
        return True
    if newcomer.is_failing and later - newcomer.minute < _SAFE_FROM_FAILING_MINUTES:
        return True
    return newcomer.at(later) > _MIN_BUSIER_FACTOR * holder.at(later) + lead


def _by_code(traffic: Traffic) -> Iterator[tuple[int, int, int, float, float]]:
    """Yield each code in use with its first and last minute, how busy it was then, and its excess."""
    codes, minute = traffic.codes, traffic.minute
    if not len(codes):
        return
    requests = np.bincount(codes)
    weights: Floats | Mask | None = traffic.valid if traffic.amount is None else traffic.amount
    first, last = (np.full(len(requests), edge) for edge in (minute.min(), minute.max()))
    if last[0] - first[0] > _SAFE_FROM_FAILING_MINUTES:
        first, last = last, first
        np.minimum.at(first, codes, minute)
        np.maximum.at(last, codes, minute)
        if last.max() - first.min() > _HALF_LIFE_MINUTES:
            weights = np.exp2((minute - last[codes]) / _HALF_LIFE_MINUTES) * (
                1 if weights is None else weights
            )
    amounts = requests if weights is None else np.bincount(codes, weights)
    bad = 0 if traffic.bad is None else np.bincount(codes[traffic.bad], minlength=len(requests))
    used = np.flatnonzero(requests)
    columns = (first, last, amounts, bad - traffic.tolerated * requests)
    yield from zip(used.tolist(), *(column[used].tolist() for column in columns), strict=True)
