"""Saved GPU readings for `report` and `backtest`, through the agent's own roll-up and rules."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from inferslo.catalogue import gpu
from inferslo.collector.telemetry.smi_csv import SmiFiles
from inferslo.config.schema import Config
from inferslo.errors import UsageError
from inferslo.ledger.sample_cells import Key, Rollup, Summary
from inferslo.records import Labels, Sample
from inferslo.reports.content.times import epoch
from inferslo.reports.model import Report
from inferslo.reports.telemetry import telemetry_of
from inferslo.slo.alerts import Alert
from inferslo.slo.machine import MachineReplay
from inferslo.units import MINUTE

_LONGEST_STEP_SECONDS = 15 * MINUTE
_MIN_COVERED = 0.9


class GpuHistory:
    def __init__(self, paths: Sequence[Path], config: Config) -> None:
        self._policy = config.telemetry.policy()
        self._files = SmiFiles(config.timezone)
        for path in paths:
            self._files.add(path, str(path))

    def notices(self) -> Iterator[str]:
        return self._files.notices()

    def add_to(self, report: Report) -> None:
        """Put these GPUs in place of any that it has. They cover a chosen period, or else every row."""
        rollup = Rollup()
        summaries: dict[Key, Summary] = {}
        chosen = report.period if report.period and report.period.chosen else None
        start, stop = (epoch(chosen.start), epoch(chosen.end)) if chosen else (0, 0)
        for at, samples in self._files.readings():
            if chosen is None or (at is not None and start <= at < stop):
                rollup.add(samples, into=summaries)
        if own := telemetry_of(summaries):
            report.telemetry = report.telemetry or own
            report.telemetry.gpus = own.gpus
            self._add_energy(report)

    def samples(self) -> Iterator[Sample]:
        """Yield those with a time, oldest first."""
        return (sample for at, samples in self._files.readings() if at is not None for sample in samples)

    def backtest(self) -> tuple[list[Alert], float, float]:
        """Return the alerts, and the times of the first and the last reading."""
        replay = MachineReplay(self._policy)
        times: list[float] = []
        for at, samples in self._files.readings():
            if at is not None:
                replay.add(samples, at)
                times[1:] = [at]
        if not times:
            raise UsageError("--gpu-csv: no row has a time, which alerts depend on; query `timestamp` too")
        return replay.alerts, times[0], times[-1]

    def _add_energy(self, report: Report) -> None:
        """Add up power over the report's period. Tokens divide it only if the readings cover that period."""
        if report.period is None:
            return
        start, stop = epoch(report.period.start), epoch(report.period.end)
        last: dict[Labels, Sample] = {}
        joules, seconds = 0.0, dict[Labels, float]()
        for now in (sample for sample in self.samples() if sample.name == gpu.POWER.name):
            before, last[now.labels] = last.get(now.labels, now), now
            step = min(now.ts, stop) - max(before.ts, start)
            if step > 0 and now.ts - before.ts <= _LONGEST_STEP_SECONDS:
                joules += step * (before.value + now.value) / 2
                seconds[now.labels] = seconds.get(now.labels, 0) + step
        if seconds:
            # A log's period is rounded outwards to whole minutes.
            covered = max(seconds.values()) >= _MIN_COVERED * (stop - start - 2 * MINUTE)
            cost, tokens = report.cost, report.cost.self_hosted_tokens
            cost.energy_joules = round(joules, 3)
            cost.joules_per_token = round(joules / tokens, 9) if covered and tokens else None
