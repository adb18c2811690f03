"""Logs of the kind that people write by hand: steady requests, then one thing changes. No queue made them."""

import random

import numpy as np

from inferslo.advice.diagnosis import diagnose
from inferslo.advice.history import History
from inferslo.advice.onset import burning_at
from inferslo.records import Batch, Outcome, Request
from tests.support.incidents import AVAILABILITY, START, latency_objective, sampled, without

ONSET = START + 1_200
DEFAULTS = [AVAILABILITY, latency_objective(3)]


def some(share, **fields):
    """Return a change that sets these fields on a share of the requests."""
    return lambda row, _: row.update(fields) if row["luck"] < share else None


def log(change, *, per_second=2, seconds=600, stamped="end", calm_seconds=1_200, seed=0, always=None):
    """`change(row, elapsed)` edits the incident's requests, and `always` all. Ten calm minutes follow."""
    chance, requests = random.Random(seed), []
    for index in range(int((calm_seconds + seconds + 600) * per_second)):
        at = ONSET - calm_seconds + index / per_second
        row = {"index": index, "luck": chance.random(), "route": "/chat", "model": "m", "outcome": Outcome.OK}
        row |= {"input_tokens": chance.randint(300, 700), "output_tokens": chance.randint(50, 100)}
        row |= {"wait": chance.uniform(0.005, 0.03), "tpot": chance.uniform(0.018, 0.022), "prefill": 0.0003}
        if always:
            always(row)
        if 0 <= at - ONSET < seconds and change(row, at - ONSET) == "drop":
            continue
        requests.append(_request(row, at, stamped))
    return Batch.of(sorted(requests, key=lambda request: request.ts))


def _request(row, at, stamped):
    index, _, wait, tpot, prefill = map(row.pop, ("index", "luck", "wait", "tpot", "prefill"))
    if row["outcome"] is Outcome.OK:
        ttft = wait + prefill * row["input_tokens"]
        latency = ttft + tpot * (row["output_tokens"] - 1)
        row |= {"queue_wait_seconds": wait, "ttft_seconds": ttft, "latency_seconds": latency}
    else:
        row |= {"output_tokens": None, "latency_seconds": 30 if row["outcome"] is Outcome.TIMEOUT else 0.05}
    return Request(
        ts=at + (row["latency_seconds"] if stamped == "start" else 0), request_id=f"r{index}", **row
    )


class Watched:
    """A log, looked at as the agent would. Times are seconds after the onset, and only go forward."""

    def __init__(self, batch, objectives=DEFAULTS, dropped=(), telemetry=()):
        self.objectives, self._telemetry = objectives, telemetry
        self._requests = sampled(without(batch, dropped), objectives)
        self._history, self._fed = History(objectives), -np.inf

    def troubled(self, *seconds):
        return burning_at(self.objectives, self._requests, ONSET + np.array(seconds, dtype=float))

    def first_troubled(self):
        moments = np.arange(-1_200, 1_200, 10)
        return next(iter(moments[self.troubled(*moments)].tolist()), None)

    def at(self, seconds, alerts=()):
        now = ONSET + seconds
        self._history.add(self._requests.between(self._fed, now))
        self._history.add_telemetry(sample for sample in self._telemetry if self._fed < sample.ts <= now)
        self._fed = now
        return diagnose(self._history.observe(now, alerts))

    def causes(self, until=600, step=30):
        """Return the first cause at each look, from the first troubled one."""
        return [
            found[0].cause if (found := self.at(at)) else None
            for at in range(self.first_troubled(), until, step)
        ]
