"""Saved GPU readings for `report` and `backtest`, through the agent's own roll-up and rules."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from inferslo.collector.telemetry.smi_csv import SmiFiles
from inferslo.config.schema import Config
from inferslo.errors import UsageError
from inferslo.ledger.sample_cells import Key, Rollup, Summary
from inferslo.records import Sample
from inferslo.reports.model import Report
from inferslo.reports.telemetry import telemetry_of
from inferslo.slo.alerts import Alert
from inferslo.slo.machine import MachineReplay


class GpuHistory:
    def __init__(self, paths: Sequence[Path], config: Config) -> None:
        self._policy = config.telemetry.policy()
        self._files = SmiFiles(config.timezone)
        for path in paths:
            self._files.add(path, str(path))

    def notices(self) -> Iterator[str]:
        return self._files.notices()

    def add_to(self, report: Report) -> None:
        """Put these GPUs in place of any that it has. They cover every row, as its totals do every line."""
        rollup = Rollup()
        summaries: dict[Key, Summary] = {}
        for _, samples in self._files.readings():
            rollup.add(samples, into=summaries)
        if own := telemetry_of(summaries):
            report.telemetry = report.telemetry or own
            report.telemetry.gpus = own.gpus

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
