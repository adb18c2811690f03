"""The simulated application: it sends requests, logs them, and applies the advice that it is given."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from inferslo.advice.advice import Advice
from inferslo.advice.policy import covers
from inferslo.cli.demo import scenario
from inferslo.cli.demo.simulation import Handling, Job, request_lines
from inferslo.records import Batch
from inferslo.units import MINUTE

_SHARED_PREFIX_TOKENS = 200
_SLOT_WAIT_SECONDS = 0.05


@dataclass(frozen=True, slots=True)
class LastMinute:
    per_second: float
    p95_seconds: float
    degraded_share: float


class Application:
    def __init__(self, log: Path, opening: float, seed: int) -> None:
        self.following: Sequence[Advice] = ()
        self.simulation = scenario.simulation(opening, seed, self._handle)
        self._log = log
        self._lately: list[Batch] = []

    def run_until(self, end: float) -> None:
        batch = self.simulation.run_until(end)
        if len(batch):
            self._lately = [*(part for part in self._lately if part.ts[-1] > end - MINUTE), batch]
        # The simulator has no prompt cache, but dashboards show one.
        cached = np.minimum(batch.input_tokens, _SHARED_PREFIX_TOKENS).tolist()
        with self._log.open("ab") as log:
            for line, tokens in zip(request_lines(batch), cached, strict=True):
                log.write(b'%s,"cached_input_tokens":%d}\n' % (line.removesuffix(b"}\n"), tokens))

    def last_minute(self) -> LastMinute:
        batch = Batch.joined(self._lately)
        rows = batch.ts > self.simulation.now - MINUTE
        p95 = np.percentile(batch.latency_seconds[rows], 95)
        return LastMinute(int(rows.sum()) / MINUTE, float(p95), float(batch.flag("degraded")[rows].mean()))

    def _handle(self, job: Job) -> Handling | None:
        """Other actions need a fallback or priorities, and this service has neither."""
        handling = None
        for advice in self.following:
            if not covers(advice.scope, tuple(job.labels.items())):
                continue
            if cap := advice.parameters.get("max_output_tokens"):
                handling = replace(handling or Handling(), max_output_tokens=cap)
            if most := advice.parameters.get("max_concurrency"):
                handling = replace(
                    handling or Handling(), concurrency=most, max_hold_seconds=_SLOT_WAIT_SECONDS
                )
        return handling
