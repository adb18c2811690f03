"""Counting a request once when two formats in one stream both tell of it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from math import inf, isnan, nan
from typing import Any

import numpy as np
from msgspec import Struct

from inferslo.records import Batch, Ints, Outcome

Held = dict[str, Any]
"""A request's known fields, as they are stored."""
Times = Mapping[int, tuple[float, float]]
"""When each request started and ended, by its index among the block's lines."""

_MAX_HELD = 100
"""How many requests may start before the first one ends."""
_MAX_IN_FLIGHT = 2000
_FIRST_WAIT_SECONDS = 15.0
_COVERED_WAIT_SECONDS = 600.0


class Part(Struct):
    """One format's requests in a block."""

    format: str
    rank: int
    """Of two accounts of a request, the one with the lower rank is kept."""
    batch: Batch
    order: Ints
    """Each row's index among the block's lines."""

    def keep(self, rows: Ints) -> None:
        if len(rows) < len(self.batch):
            self.batch, self.order = self.batch.take(rows), self.order[rows]

    def hold(self, row: int) -> Held:
        return {name: value for name, value in asdict(self.batch.request(row)).items() if value is not None}


class Leading(Struct):
    """The access lines before a stream's first better request. Their better lines may be yet to come."""

    held: list[Held]
    first_end: float | None
    later: int = 0
    """How many better requests began after the first had ended, and yet left no access line."""


class Yielding(Struct, omit_defaults=True):
    """The requests of a format such as uvicorn's, which count only while no better format tells of any.

    An access line comes before the better line of the same request, so it waits for a while.
    """

    held: list[Held] = []
    alone: bool = False
    """Whether they have waited in vain, and count at once until a better request comes."""
    covered: bool = False
    """Whether a better request has followed one of these."""
    better: int = 0
    """How many better requests have come since the server started. As many more may be in flight."""
    since: float | None = None
    leading: Leading | None = None
    """They count if access lines prove to have stopped, as after a deploy that logs JSON instead."""
    failures: list[Held] = []
    """Those among the leading lines, once these have proved to be repeats. The caller takes them."""

    def drop_leading(self) -> None:
        """Another access line has come, so they have not stopped."""
        if self.leading:
            self.failures += [row for row in self.leading.held if row["outcome"] != Outcome.OK]
        self.leading = None

    @property
    def count(self) -> int:
        return len(self.held) + (len(self.leading.held) if self.leading else 0)

    @property
    def wants_times(self) -> bool:
        return self.leading is not None or not (self.covered or self.better)

    def sift(
        self, part: Part, better: Ints, restarts: Sequence[int], wary: bool, times: Times | None = None
    ) -> list[Held]:
        """Leave in the part the rows that count, and return the held requests that count too.

        Unless `wary`, none waits before a better request has been seen. A format that has a line for every
        request gives the better ones' `times`, while they are wanted.
        """
        released: list[Held] = []
        kept: list[int] = []
        waiting: list[int] = []

        def settle(count: bool) -> None:
            released.extend(self.held if count else ())
            kept.extend(waiting if count else ())
            self.held, self.since = [], None
            waiting.clear()

        start = 0
        if len(better) and not (restarts or self.alone or times) and (wary or self.better):
            # As a rule the two kinds take turns, and only the last better request changes anything.
            ends = part.order.searchsorted(better := np.sort(better))
            if np.diff(ends, prepend=-len(self.held)).max() <= _MAX_HELD:
                self.better = min(self.better + len(better) - 1, _MAX_IN_FLIGHT)
                self.covered |= len(self.held) + int(ends[-1]) > 0
                self.held, start, better = [], int(ends[-1]), better[-1:]
        events = sorted([*((at, False) for at in better.tolist()), *((at, True) for at in restarts)])
        ends = part.order.searchsorted([at for at, _ in events])
        for end, (at, restart) in [*zip(ends.tolist(), events, strict=True), (len(part.order), (0, None))]:
            if end > start:
                self.drop_leading()
            (kept if self.alone or not (wary or self.better or self.covered) else waiting).extend(
                range(start, end)
            )
            start, count = end, len(self.held) + len(waiting)
            if count > _MAX_HELD + self._in_flight:
                settle(True)
                self.alone, self.covered, self.better = True, False, 0
            elif restart:
                released += self._end_leading()
                settle(count > self._in_flight)
            elif restart is not None:
                started, ended = (times or {}).get(at, (nan, nan))
                if times and self.leading:
                    released += self._follow(self.leading, started)
                elif times and count and self.wants_times:
                    first_end = None if isnan(ended) else ended
                    self.leading = Leading([*self.held, *map(part.hold, waiting)], first_end)
                self.covered |= count > 0
                settle(False)
            if restart is not None:
                self.alone, self.better = False, 0 if restart else min(self.better + 1, _MAX_IN_FLIGHT)
        self.held += map(part.hold, waiting)
        part.keep(np.array(kept, dtype=np.int64))
        return released

    @property
    def pending(self) -> bool:
        return len(self.held) > self._in_flight or bool(self.leading and self.leading.later)

    def expire(self, now: float) -> list[Held]:
        """Return the held requests if they have waited long enough. With `now` infinite, they have."""
        released: list[Held] = []
        if self.leading and (self.leading.later or now == inf):
            self.since = min(now, self.since or now)
            if now == inf or now - self.since >= _FIRST_WAIT_SECONDS:
                released, self.since = self._end_leading(), None
        elif self.pending:
            self.since = min(now, self.since or now)
            wait = _COVERED_WAIT_SECONDS if self.covered else _FIRST_WAIT_SECONDS
            if now == inf or now - self.since >= wait:
                released, self.held, self.since = self.held, [], None
                self.alone, self.covered, self.better = True, False, 0
        elif now == inf:
            self.held = []
        return released

    def _follow(self, leading: Leading, start: float) -> list[Held]:
        """Take a better request that no access line came before."""
        known = leading.first_end is not None and not isnan(start)
        leading.later += start > (leading.first_end or 0) if known else self.better >= len(leading.held)
        return self._end_leading() if leading.later >= _MAX_HELD else []

    def _end_leading(self) -> list[Held]:
        leading, self.leading = self.leading, None
        return leading.held if leading and leading.later else []

    @property
    def _in_flight(self) -> int:
        """How many of the held requests can be put down to better lines that are yet to come."""
        return self.better if self.covered else min(self.better, 1)
