"""Raises a ticket when the model servers answer many more requests than the sources deliver."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence

from inferslo.agent.parts.sampler import Reading
from inferslo.agent.protocols import AlertSource, RequestListener, Storage
from inferslo.collector.telemetry.servers import ServerGauges
from inferslo.ledger import families
from inferslo.ledger.recorder import Entry
from inferslo.slo.alerts import AlertKey, Condition
from inferslo.slo.uncounted import HISTORY_SECONDS, KIND, AnsweredHistory, Stretch, are_undercounted, combined
from inferslo.slo.windows import Span, minute_of
from inferslo.units import MINUTE, format_duration

_KEY = AlertKey(KIND, "ticket")


class Uncounted(RequestListener, AlertSource):
    """All its times are monotonic."""

    def __init__(self, storage: Storage, servers: Sequence[ServerGauges], behind: Callable[[], bool]) -> None:
        self._storage = storage
        self._servers = {gauges.name: gauges for gauges in servers}
        self._behind = behind
        self._clock = storage.clock
        self._since = self._clock.unstepped()
        self._histories = {name: AnsweredHistory() for name in self._servers}
        self._read: Counter[int] = Counter()
        """Real requests, by the minute in which they were read."""
        self._probes: Counter[int] = Counter()
        """The agent's own probes, likewise."""

    def hear(self, reading: Reading) -> None:
        gauges = self._servers.get(reading.source)
        if gauges and gauges.answered and not reading.problem:
            self._histories[reading.source].add(reading.monotonic_at, gauges.answered)

    def on_entry(self, entry: Entry, now: float) -> None:
        now = self._clock.unstepped()
        counts = self._probes if entry.batch.synthetic else self._read
        counts[minute_of(now)] += len(entry.batch)
        for minute in [each for each in counts if each < minute_of(now - HISTORY_SECONDS) - 1]:
            del counts[minute]

    def undecided(self) -> Collection[str]:
        just_started = self._clock.unstepped() - self._since < HISTORY_SECONDS
        return (KIND,) if self._behind() or just_started else ()

    def conditions(self, now: float, open_keys: Collection[AlertKey]) -> Iterator[Condition]:
        now = self._clock.unstepped()
        stretch = combined(history.stretch(now) for history in self._histories.values())
        if stretch is None or not stretch.answered or self._behind():
            return
        minutes = _minutes_around(stretch.start, stretch.end)
        answered = stretch.answered - sum(self._probes[minute] for minute in range(*minutes))
        counted = self._counted(stretch, now)
        if are_undercounted(answered, counted, inflated=stretch.inflated, is_open=_KEY in open_keys):
            who = next(iter(self._servers)) if len(self._servers) == 1 else "the servers"
            summary = (
                f"{who} answered {answered:,.0f} requests in {format_duration(stretch.end - stretch.start)}, "
                f"but at most {counted:,} were counted: the rest are in no budget, whatever became of them"
            )
            yield Condition(_KEY, summary, {"answered": f"{answered:.0f}", "counted": str(counted)})

    def _counted(self, stretch: Stretch, now: float) -> int:
        """A source that lags by more than is allowed for still delivers as many requests a minute."""
        minutes = _minutes_around(self._clock.to_wall(stretch.start), self._clock.to_wall(stretch.end))
        dated = self._storage.ledger.sums.over(families.LINES, [minutes]).get(families.REQUESTS)
        lately = range(minute_of(now - (stretch.end - stretch.start) - MINUTE), minute_of(now) + 1)
        return max(dated.requests if dated else 0, sum(self._read[minute] for minute in lately))


def _minutes_around(start: float, end: float) -> Span:
    """Add a minute at each end, since servers and logs do not date a request by the same instant."""
    return Span(minute_of(start) - 1, minute_of(end) + 2)
