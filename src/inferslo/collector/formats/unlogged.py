"""Counts the failures that only access lines tell of, as where an application logs its successes alone."""

from collections.abc import Sequence
from math import inf

import numpy as np
from msgspec import Struct

from inferslo.collector.formats.overlap import Held, Part

_MAX_HELD = 2000
_WAIT_SECONDS = 15.0
_RESTART, _BETTER, _BETTER_FAILURE, _FAILURE = range(4)


class Unlogged(Struct, omit_defaults=True):
    """Sets each failed access line against a failure in a better format. Those left over count."""

    held: list[Held] = []
    spare: int = 0
    """How many better failures have had no access line yet."""
    active: bool = False
    """Whether a better request has come since the server started."""
    since: float | None = None

    def sift(self, part: Part, others: Sequence[Part], restarts: Sequence[int]) -> list[Held]:
        """Take the failures out of the part once it has rivals, and return those that count by now."""
        if not (self.active or others):
            return []
        failures = {int(part.order[row]): row for row in np.flatnonzero(~part.batch.ok).tolist()}
        events = [*((at, _RESTART) for at in restarts), *((at, _FAILURE) for at in failures)]
        for other in others:
            firsts = other.order.searchsorted([-1, *restarts])
            events += [(at, _BETTER) for at in other.order[firsts[firsts < len(other.order)]].tolist()]
            events += [(at, _BETTER_FAILURE) for at in other.order[~other.batch.ok].tolist()]
        released: list[Held] = []
        taken = []
        for at, kind in sorted(events):
            if kind == _RESTART:
                released += self.expire(inf)
                self.spare, self.active = 0, False
            elif kind == _BETTER:
                self.active = True
            elif kind == _BETTER_FAILURE and self.held:
                self.held.pop()
            elif kind == _BETTER_FAILURE:
                self.spare = min(self.spare + 1, _MAX_HELD)
            elif self.active:
                taken.append(failures[at])
                released += self.add([part.hold(failures[at])])
        part.keep(np.delete(np.arange(len(part.batch)), taken))
        self.since = self.since if self.held else None
        return released

    def add(self, failures: Sequence[Held]) -> list[Held]:
        """Take failed access lines, and return those for which there is no room to wait."""
        matched = min(self.spare, len(failures))
        self.spare -= matched
        self.held += failures[matched:]
        released = self.held[:-_MAX_HELD]
        del self.held[:-_MAX_HELD]
        return released

    def expire(self, now: float) -> list[Held]:
        self.since = min(now, self.since or now) if self.held else None
        if self.since is None or (now != inf and now - self.since < _WAIT_SECONDS):
            return []
        released, self.held, self.since = self.held, [], None
        return released
