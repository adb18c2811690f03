"""Reads GPUs out of saved nvidia-smi output."""

from collections.abc import Callable, Sequence
from pathlib import Path

from inferslo.collector.telemetry.smi_csv import SmiFiles
from inferslo.ledger.sample_cells import Key, Rollup, Summary
from inferslo.reports.telemetry import Gpu, telemetry_of


def recorded_gpus(paths: Sequence[Path], timezone: str | None, notify: Callable[[str], None]) -> list[Gpu]:
    files, summaries = SmiFiles(timezone), dict[Key, Summary]()
    for path in paths:
        files.add(path, str(path))
    for notice in files.notices():
        notify(notice)
    Rollup().add((sample for _, samples in files.readings() for sample in samples), into=summaries)
    return telemetry.gpus if (telemetry := telemetry_of(summaries)) else []
