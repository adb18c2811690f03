"""Matching the lines of two formats that both have a time, to count their request once."""

from collections.abc import Sequence
from math import floor, inf, isnan, nan

import numpy as np
from msgspec import Struct

from inferslo.collector.formats.overlap import Held, Part

_NEAR_ROWS, _FAR_ROWS = 8, 256
_TWIN_WAIT_SECONDS = 5.0
_SAME_MOMENT_SECONDS = 0.05


class _Seen(Struct, array_like=True, eq=False):
    format: str
    rank: int
    ts: float
    latency: float | None
    route: str
    ok: bool
    held: Held | None = None

    def is_twin_of(self, other: "_Seen", slack: float) -> bool:
        better, worse = (self, other) if self.rank < other.rank else (other, self)
        if better.ok and not worse.ok:
            return False
        # An access log may drop the fraction of its second.
        whole = self.ts % 1 == 0 or other.ts % 1 == 0
        if abs(self.ts - other.ts) > slack and not (whole and floor(self.ts) == floor(other.ts)):
            return False
        if (
            abs((self.latency or nan) - (other.latency or nan))
            > _SAME_MOMENT_SECONDS + (self.latency or 0) / 10
        ):
            return False
        return self.route.endswith(other.route) or other.route.endswith(self.route)


class Twins(Struct, omit_defaults=True):
    """Finds lines of two formats that lie close together and agree in time, duration and path.

    At first the earlier line counts. Once a format is known to repeat a better one, its requests wait for
    their twins, and count only if none comes, as when a proxy answers for a server that is down.
    """

    recent: list[_Seen] = []
    repeating: list[str] = []
    since: float | None = None

    def sift(self, parts: Sequence[Part]) -> list[tuple[str, Held]]:
        """Leave in the parts the rows that count, and return the held requests that count too."""
        mixed = self.repeating or len({part.rank for part in parts} | {seen.rank for seen in self.recent}) > 1
        rows = sorted(
            (row for part in parts for row in _dated(part, 0 if mixed else _NEAR_ROWS)),
            key=lambda row: row[0],
        )
        dropped: dict[int, list[int]] = {id(part): [] for part in parts}
        waiting: dict[_Seen, tuple[Part, int]] = {}
        released = []
        for _, seen, part, row in rows:
            if mixed and (twin := self._take_twin(seen)):
                worse = max(seen, twin, key=lambda one: one.rank).format
                self.repeating += [] if worse in self.repeating else [worse]
                if twin.held is None:
                    dropped[id(part)].append(row)
                elif place := waiting.pop(twin, None):
                    dropped[id(place[0])].append(place[1])
                self.since = None
                continue
            if seen.format in self.repeating:
                seen.held, waiting[seen] = {}, (part, row)
            self.recent.append(seen)
            while len(self.recent) > (_FAR_ROWS if self.repeating else _NEAR_ROWS):
                oldest = self.recent.pop(0)
                self.repeating = []  # A window full of requests without twins: one format has stopped.
                if oldest.held is not None and not waiting.pop(oldest, None):
                    released.append((oldest.format, oldest.held))
        for seen, (part, row) in waiting.items():
            seen.held = part.hold(row)
            dropped[id(part)].append(row)
        for part in parts:
            if dropped[id(part)]:
                part.keep(np.delete(np.arange(len(part.batch)), dropped[id(part)]))
        return released

    @property
    def pending(self) -> bool:
        return any(seen.held is not None for seen in self.recent)

    def expire(self, now: float) -> list[tuple[str, Held]]:
        self.since = min(now, self.since or now) if self.pending and now != inf else None
        if self.since is not None and now - self.since < _TWIN_WAIT_SECONDS:
            return []
        released = [(seen.format, seen.held) for seen in self.recent if seen.held is not None]
        for seen in self.recent:
            seen.held = None
        self.since = None
        return released

    def _take_twin(self, seen: _Seen) -> _Seen | None:
        slack = 1.5 if self.repeating else _SAME_MOMENT_SECONDS
        for index in range(len(self.recent) - 1, -1, -1):
            if self.recent[index].rank != seen.rank and seen.is_twin_of(self.recent[index], slack):
                return self.recent.pop(index)
        return None


def _dated(part: Part, last: int) -> list[tuple[int, _Seen, Part, int]]:
    """Return the part's rows that have a time: the last few, or with `last` 0 all of them."""
    batch, routes = part.batch, part.batch.labels.get("route")
    rows = np.flatnonzero(~np.isnan(batch.ts))[-last:]
    # A route that is no path is the writer's own word, and says nothing against a match.
    paths = [routes.values[code] for code in routes.codes[rows].tolist()] if routes else [""] * len(rows)
    columns = (column[rows].tolist() for column in (part.order, batch.ts, batch.latency_seconds, batch.ok))
    found = []
    for row, path, at, ts, took, ok in zip(rows.tolist(), paths, *columns, strict=True):
        seen = _Seen(part.format, part.rank, ts, None if isnan(took) else took, path * (path[:1] == "/"), ok)
        found.append((at, seen, part, row))
    return found
