"""A small model of a batching server, and what it makes of a stream of requests."""

from collections import deque
from dataclasses import dataclass, replace
from heapq import heappop, heappush
from math import inf

import numpy as np

from inferslo.records import Floats, Mask


@dataclass(frozen=True, slots=True, kw_only=True)
class Server:
    """Serves up to `slots` requests at once, first come first served, a token each per step."""

    slots: float
    step_seconds: float
    step_seconds_per_request: float = 0.0
    prefill_seconds: float = 0.0
    prefill_seconds_per_token: float = 0.0
    stall_seconds_per_token: float = 0.0
    """How long each prompt token holds up everyone else's replies."""
    pace: float = 1.0
    """How many times longer than all that it takes just now."""
    rough: bool = False
    """Whether the log said enough for its capacity only, and not for a latency."""

    def work(self, inputs: Floats, outputs: Floats) -> Floats:
        """Return how many seconds of the whole server each request takes, when it is full."""
        step = self.step_seconds + self.step_seconds_per_request * self.slots
        stall = self.stall_seconds_per_token * inputs
        return self.pace * (stall + (self._own_prefill(inputs) + step * (outputs - 1)) / self.slots)

    def shrunk(self, factor: float) -> "Server":
        """Return a server that is as busy with 1/factor of the requests."""
        return replace(
            self,
            slots=self.slots / factor,
            step_seconds_per_request=self.step_seconds_per_request * factor,
            stall_seconds_per_token=self.stall_seconds_per_token * factor,
        )

    def serve(
        self, arrivals: Floats, inputs: Floats, outputs: Floats, limited: Mask, limit: float
    ) -> tuple[Floats, Floats, Floats]:
        """Return each request's queue wait, TTFT and latency.

        They are NaN for one that is refused: it is `limited`, and `limit` such are in flight.
        """
        slots = max(round(self.slots), 1)
        # Whole slots must not change the capacity.
        stretch = self.pace * slots / self.slots
        base = self.step_seconds * stretch
        each = self.step_seconds_per_request * self.pace
        own = self._own_prefill(inputs) * stretch
        stalls = self.stall_seconds_per_token * self.pace * inputs
        stall, steps = stalls.tolist(), (outputs - 1 + own / (base + each * slots)).tolist()
        times, counts = [*arrivals.tolist(), inf], limited.tolist()
        started, ended = [np.nan] * len(counts), [np.nan] * len(counts)
        queue: deque[int] = deque()
        running: list[tuple[float, int]] = []
        now = progress = 0.0
        coming = in_flight = 0
        while coming < len(counts) or queue or running:
            if times[coming] <= now:
                if not counts[coming] or in_flight < limit:
                    in_flight += counts[coming]
                    queue.append(coming)
                coming += 1
            elif queue and len(running) < slots:
                row = queue.popleft()
                started[row] = now
                now += stall[row]
                heappush(running, (progress + steps[row], row))
            elif not running:
                now = times[coming]
            else:
                step = base + each * len(running)
                finish = now + (running[0][0] - progress) * step
                if finish > times[coming]:
                    progress += (times[coming] - now) / step
                    now = times[coming]
                else:
                    progress, row = heappop(running)
                    ended[row] = now = finish
                    in_flight -= counts[row]
        wait, latency = np.array(started) - arrivals, np.array(ended) - arrivals
        return wait, np.minimum(wait + stalls + own, latency), latency

    def _own_prefill(self, inputs: Floats) -> Floats:
        beyond_stall = self.prefill_seconds_per_token - self.stall_seconds_per_token
        return np.maximum(self.prefill_seconds + beyond_stall * inputs, 0.0)
