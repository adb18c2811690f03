"""When a server's own counters show requests that no source delivered."""

from collections import deque
from collections.abc import Iterable

from msgspec import Struct

from inferslo.units import MINUTE

KIND = "uncounted_requests"

LAG_SECONDS = 5 * MINUTE
"""The newest requests are not compared, since their lines or spans may be on the way."""
HISTORY_SECONDS = 20 * MINUTE

_MIN_MISSING = 50  # Others' probes, which logs may leave out, come to 30 in the stretch compared.
_MIN_SHARE, _MIN_SHARE_IF_INFLATED = 0.8, 0.2
_SHARE_TO_RESOLVE = 0.1
"""Added while the alert is open, so that it does not flap."""


class Answered(Struct, frozen=True):
    """A server's counters of requests. None is one that it lacks."""

    finished: float | None
    """By the engine, which may count each prompt of a batch, or each of a call's `n` replies."""
    served: float | None = None
    """Inference calls with a 2xx, whether or not their caller stayed to the end."""
    failed: float = 0.0
    """Inference calls with a 5xx."""
    inflated: bool = False
    """Whether every counter may count one call several times."""

    def since(self, before: "Answered") -> float | None:
        """Return the calls that any source should have shown, or None after a reset."""
        pairs = ((self.finished, before.finished), (self.served, before.served))
        rises = [now - (then or 0) for now, then in pairs if now is not None]
        failed = self.failed - before.failed
        return None if min([failed, *rises]) < 0 else min(rises, default=0) + failed


class Stretch(Struct, frozen=True):
    start: float
    end: float
    answered: float
    inflated: bool


class AnsweredHistory:
    """One server's counters, a reading a minute."""

    def __init__(self) -> None:
        self._readings: deque[tuple[float, Answered]] = deque(maxlen=HISTORY_SECONDS // MINUTE + 1)
        self._last: Answered | None = None

    def add(self, at: float, counters: Answered) -> None:
        # Replicas behind one address look like a reset every few readings, and so are never compared.
        if self._last is not None and counters.since(self._last) is None:
            self._readings.clear()
        self._last = counters
        if not self._readings or at - self._readings[-1][0] >= MINUTE:
            self._readings.append((at, counters))

    def stretch(self, now: float) -> Stretch | None:
        usable = [one for one in self._readings if LAG_SECONDS <= now - one[0] <= HISTORY_SECONDS]
        if len(usable) < 2:
            return None
        (start, first), (end, last) = usable[0], usable[-1]
        return Stretch(start, end, last.since(first) or 0, last.inflated)


def combined(stretches: Iterable[Stretch | None]) -> Stretch | None:
    """A log does not say which server answered, so all of them are compared with all sources."""
    if not (known := list(filter(None, stretches))):
        return None
    return Stretch(
        min(one.start for one in known),
        max(one.end for one in known),
        sum(one.answered for one in known),
        any(one.inflated for one in known),
    )


def are_undercounted(answered: float, counted: float, *, inflated: bool, is_open: bool) -> bool:
    """Whether sources counted far fewer than the servers. More is normal: a gateway has other backends."""
    missing = _MIN_MISSING / 5 if is_open else _MIN_MISSING
    share = (_MIN_SHARE_IF_INFLATED if inflated else _MIN_SHARE) + (_SHARE_TO_RESOLVE if is_open else 0)
    return answered - counted >= missing and counted < share * answered
