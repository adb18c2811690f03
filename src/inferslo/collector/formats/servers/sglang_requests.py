"""The requests that SGLang has received and not finished. Numbers only, since it is stored."""

from zlib import crc32

from msgspec import Struct

from inferslo.units import DAY

_SHORTEST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 300.0, 3600.0
_ZONE_STEP_SECONDS = 900
_MAX_OPEN = 20_000
_REMEMBERED = 4096


def key_of(request_id: object) -> int:
    return crc32(str(request_id).encode(errors="replace"))


class OpenRequests(Struct, omit_defaults=True):
    """Its times are the log's own, which are local, counted as if they were UTC."""

    received: dict[int, float] = {}
    counted: dict[int, bool] = {}
    """The latest requests to be counted without a last line. One cancel may be logged several times."""
    longest: float = 0.0
    """The most seconds that a request has taken to finish."""
    clock: float = 0.0
    """The latest line's time."""
    to_utc: float | None = None
    silent_since: tuple[float, float] | None = None
    """The clock when the log was last found at its end, and the agent's time then."""

    def receive(self, key: int) -> None:
        self.counted.pop(key, None)  # A client may send the same id again.
        self.received.pop(key, None)
        self.received[key] = self.clock

    def finish(self, key: int, *, cancelled: bool) -> bool:
        """Say whether the request has yet to be counted."""
        if (start := self.received.pop(key, None)) is not None and not cancelled:
            self.longest = max(self.longest, self.clock - start)
        if key in self.counted:
            return False
        if cancelled:
            self._remember(key)
        return True

    def learn(self, took: object, ended: object) -> None:
        """Take a finished request's duration, and its end in epoch seconds."""
        if isinstance(took, float | int) and self.longest < took < _LONGEST_WAIT_SECONDS:
            self.longest = took
        if self.clock and isinstance(ended, float | int) and self.clock - DAY < ended < self.clock + DAY:
            self.to_utc = round((ended - self.clock) / _ZONE_STEP_SECONDS) * _ZONE_STEP_SECONDS

    @property
    def patience(self) -> float:
        return min(max(_SHORTEST_WAIT_SECONDS, 2 * self.longest), _LONGEST_WAIT_SECONDS)

    def give_up(self, received_before: float) -> list[float]:
        """Forget the requests that came before this time, and return when each came."""
        lost: list[int] = []
        for key, start in self.received.items():
            if start >= received_before and len(self.received) - len(lost) <= _MAX_OPEN:
                break
            lost.append(key)
        for key in lost:
            self._remember(key)
        return list(map(self.received.pop, lost))

    def clock_at(self, now: float) -> float:
        """Return what the log's clock would show, going by how long it has been silent."""
        if self.silent_since is None or self.silent_since[0] != self.clock or now < self.silent_since[1]:
            self.silent_since = self.clock, now
        return self.clock + now - self.silent_since[1]

    def _remember(self, key: int) -> None:
        self.counted[key] = True
        if len(self.counted) > _REMEMBERED:
            del self.counted[next(iter(self.counted))]
