"""The traffic and the objective, both scaled to the server's measured capacity."""

import random
from dataclasses import dataclass

from inferslo.planning.loadtest.arrivals import poisson_arrivals

SLOTS = 4
TIMEOUT_SECONDS = 60
ONSET, DROP, END = 60, 330, 510
"""In seconds: when the overload begins, when the load drops again, and when arrivals stop."""
CALM_LOAD, OVERLOAD = 0.3, 1.5
"""As shares of the capacity."""

_MEDIAN_TOKENS, _SPREAD, _MAX_TOKENS = 20, 0.6, 64
_LIMIT_IN_REQUESTS = 7
"""The latency limit is this many times what the server spends on an average request."""


def reply_tokens(chance: random.Random) -> int:
    return min(max(round(_MEDIAN_TOKENS * chance.lognormvariate(0, _SPREAD)), 2), _MAX_TOKENS)


@dataclass(frozen=True)
class Scenario:
    capacity_per_second: float
    seed: int

    @property
    def limit_seconds(self) -> float:
        return round(_LIMIT_IN_REQUESTS / self.capacity_per_second, 1)

    def arrivals(self) -> list[tuple[float, int]]:
        """Return when each request is due, and how many tokens it asks for."""
        chance = random.Random(self.seed)
        return [
            (start + offset, reply_tokens(chance))
            for start, stop, load in ((0, ONSET, CALM_LOAD), (ONSET, DROP, OVERLOAD), (DROP, END, CALM_LOAD))
            for offset in poisson_arrivals(
                load * self.capacity_per_second, stop - start, f"{self.seed} {start}"
            )
        ]

    def configuration(self) -> str:
        # Replies are short, so that one core serves enough of them for a p95. The cap must be able to follow.
        return f"""
objectives:
  - {{name: availability, kind: availability, target: 99.5%}}
  - {{name: latency, kind: latency, target: 95%, limits: {{latency: {self.limit_seconds}s}}}}
advice:
  actions:
    - {{action: cap_output_tokens, lowest_cap: 4}}
    - limit_concurrency
"""
