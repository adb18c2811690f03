"""How far the fleet's counters rose between two times, exactly.

`increase()` extrapolates, misses a series' first value, and cannot tell a new pod's counter from an old
one that moved. So each `counter_id` is read at both ends instead.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

from inferslo.catalogue import Spec
from inferslo.catalogue.objectives import COUNTING_SINCE
from inferslo.exporters.promql import quote, select
from inferslo.fleet.report.client import Point, Prometheus
from inferslo.slo.windows import Span
from inferslo.units import DAY, HOUR, MINUTE

Key = tuple[str, ...]
_Reader = Callable[[str, float, float], Iterator[tuple[str, Point]]]
"""From a function over time and its range's ends, to each series with its counter's id."""

LOOKBACK_SECONDS = HOUR
"""How old a scrape may be and still give a counter's value at the start."""


class Fleet:
    """One service's agents, as Prometheus saw them from `start` to `at`."""

    def __init__(
        self, server: Prometheus, service: str, matchers: Sequence[str], start: float, at: float
    ) -> None:
        self.server, self.service, self.matchers, self.at = server, service, matchers, at
        self.scope = (*matchers, f"slo_service={quote(service)}")
        self._since = select(COUNTING_SINCE.name, *self.scope)
        seen = list(self._over("max_over_time", self._since, start - DAY, at))
        self.born = {point.labels["counter_id"]: point.value for point in seen}
        self._states: dict[Key, set[str]] = defaultdict(set)
        for point in seen:
            if "objective" not in point.labels:
                self._states[_target(point)].add(point.labels["counter_id"])

    def over(self, span: Span) -> "Fleet":
        """Return the same service at another time."""
        return Fleet(self.server, self.service, self.matchers, span.start * MINUTE, span.stop * MINUTE)

    def scraped(self, first: float, last: float) -> bool:
        """Say whether Prometheus holds any scrape of this service between two times."""
        return first < last and bool(
            self.server.query(f"count(last_over_time({self._since}[{_range(first, last)}]))", last)
        )

    def among_agents(self, expression: str, start: float) -> str:
        """Restrict a metric that has no service label to this service's agents."""
        return (
            f"({expression}) and on (job, instance) last_over_time({self._since}[{_range(start, self.at)}])"
        )

    def objective_growth(self, spec: Spec, by: Key, start: float, *matchers: str) -> Counter[Key]:
        """Return the increase of counters that carry `counter_id`."""

        def read(function: str, first: float, last: float) -> Iterator[tuple[str, Point]]:
            for point in self._over(function, select(spec.name, *self.scope, *matchers), first, last):
                yield point.labels.get("counter_id", ""), point

        return self._growth(read, (*by, "late"), len(by), start)

    def growth(self, spec: Spec, by: Key, start: float, *matchers: str, scale: int = 1) -> Counter[Key]:
        """For the other counters that outlast a restart, which belong to their target's state.

        The result is in whole numbers, so a counter of fractions needs a `scale` to multiply by.
        """

        def read(function: str, first: float, last: float) -> Iterator[tuple[str, Point]]:
            for point in self._over(function, select(spec.name, *self.matchers, *matchers), first, last):
                if len(states := self._states.get(_target(point), set())) == 1:
                    yield min(states), point
            for (job, instance), states in self._states.items():
                if len(states) == 1:
                    continue
                # The target came back without its state, so each state has its own stretch of time.
                series = select(spec.name, *self.matchers, *matchers, job=job, instance=instance)
                births = sorted((self.born[state], state) for state in states)
                for (born, state), (ended, _) in pairwise([*births, (last, "")]):
                    for point in self._over(function, series, max(first, born), min(last, ended)):
                        yield state, point

        return self._growth(read, (*by, *spec.labels), len(by), start, scale)

    def _growth(self, read: _Reader, labels: Key, kept: int, start: float, scale: int = 1) -> Counter[Key]:
        def values(function: str, first: float, last: float) -> dict[tuple[str, Key], list[float]]:
            found = defaultdict(list)
            for counter, point in read(function, first, last):
                found[counter, tuple(point.labels.get(name, "") for name in labels)].append(point.value)
            return found

        ends = values("max_over_time", start, self.at)
        before = values("max_over_time", start - LOOKBACK_SECONDS, start)
        scraped = self._over("last_over_time", self._since, start - LOOKBACK_SECONDS, start)
        known = {point.labels["counter_id"] for point in scraped}
        known |= {counter for counter, born in self.born.items() if born >= start}
        # A counter that is older than Prometheus's history of it counts from its first scrape.
        firsts = values("min_over_time", start, self.at) if {c for c, _ in ends} - known else {}
        grown: Counter[Key] = Counter()
        for key, end in ends.items():
            base = max(before.get(key, [0])) if key[0] in known else min(firsts.get(key, end))
            grown[key[1][:kept]] += max(0, round((max(end) - base) * scale))
        return grown

    def _over(self, function: str, series: str, first: float, last: float) -> list[Point]:
        if first >= last:
            return []
        return self.server.query(f"{function}({series}[{_range(first, last)}])", last)


def _range(first: float, last: float) -> str:
    return f"{max(1, math.floor((last - first) * 1000))}ms"


def _target(point: Point) -> Key:
    return point.labels.get("job", ""), point.labels.get("instance", "")
