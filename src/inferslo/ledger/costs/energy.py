"""The energy that GPUs used, out of the telemetry."""

import numpy as np
from msgspec import Struct

from inferslo.catalogue import gpu
from inferslo.ledger.samples import Samples
from inferslo.ledger.sums import QUARTER_HOURS
from inferslo.records import Ints
from inferslo.slo.windows import Span
from inferslo.units import MINUTE


class Energy(Struct, frozen=True):
    joules: float
    spans: list[Span]
    """When it was measured."""


def energy_used(samples: Samples, span: Span) -> Energy | None:
    """Add up the GPUs' energy counters, taking mean power over time for a GPU that has none."""
    keys = {n: key for n, key in samples.keys().items() if key[0] in (gpu.ENERGY.name, gpu.POWER.name)}
    metered = {labels for name, labels in keys.values() if name == gpu.ENERGY.name}
    wanted = [n for n, (name, labels) in keys.items() if name == gpu.ENERGY.name or labels not in metered]
    if not wanted:
        return None
    cells = samples.cells(span, wanted)
    joules = 0.0
    for number in np.unique(cells["series"]).tolist():
        own = cells[cells["series"] == number]
        total = float(own["sum"].sum(dtype=np.float64))
        if keys[number][0] == gpu.POWER.name:
            minutes = sum(stop - start for start, stop in _stretches(own["minute"]))
            total *= minutes * MINUTE / int(own["count"].sum())
        joules += total
    return Energy(joules, _stretches(cells["minute"])) if len(cells) else None


def _stretches(minutes: Ints) -> list[Span]:
    """Join readings that are at most a quarter hour apart, as those of whole days are kept."""
    minutes = np.unique(minutes)
    parts = np.split(minutes, np.flatnonzero(np.diff(minutes) > QUARTER_HOURS) + 1)
    return [Span(int(part[0]), int(part[-1]) + 1) for part in parts]
