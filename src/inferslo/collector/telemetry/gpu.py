"""One GPU's figures, wherever they came from, as samples."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping

from msgspec import Struct

from inferslo.catalogue import Spec
from inferslo.catalogue import gpu as names
from inferslo.records import Labels, Sample

MIB = 2**20

Figures = dict[str, float]
"""In base units. The keys are those of _PLAIN, `memory_free`, `memory_reserved` and `throttle_mask`."""

THROTTLE_BITS = {
    "application_clocks": 0x2,
    "power_cap": 0x4,
    "hardware_slowdown": 0x8,
    "sync_boost": 0x10,
    "software_thermal": 0x20,
    "hardware_thermal": 0x40,
    "power_brake": 0x80,
    "display_clocks": 0x100,
    "board_limit": 0x200,
    "reliability": 0x400,
}
_POWER_OR_HEAT = 0x4 | 0x8 | 0x20 | 0x40 | 0x80
_MAX_XID_SERIES = 500
_MAX_LABEL_LENGTH = 200

_PLAIN: dict[str, tuple[Spec, Labels]] = {
    "up": (names.UP, ()),
    "lost": (names.LOST, ()),
    "hung": (names.HUNG, ()),
    "utilization": (names.UTILIZATION, ()),
    "memory_busy": (names.MEMORY_BUSY, ()),
    "temperature": (names.TEMPERATURE, ()),
    "power": (names.POWER, ()),
    "power_limit": (names.POWER_LIMIT, ()),
    "energy": (names.ENERGY, ()),
    "sm_clock": (names.CLOCK, (("clock", "sm"),)),
    "memory_clock": (names.CLOCK, (("clock", "memory"),)),
    "ecc_corrected": (names.ECC_ERRORS, (("kind", "corrected"),)),
    "ecc_uncorrected": (names.ECC_ERRORS, (("kind", "uncorrected"),)),
    "rows_corrected": (names.REMAPPED_ROWS, (("kind", "corrected"),)),
    "rows_uncorrected": (names.REMAPPED_ROWS, (("kind", "uncorrected"),)),
    "remap_pending": (names.REMAP_PENDING, ()),
    "remap_failed": (names.REMAP_FAILED, ()),
}


class Mig(Struct):
    profile: str
    figures: Figures = {}


class Gpu(Struct):
    uuid: str
    index: str = ""
    name: str = ""
    driver: str = ""
    figures: Figures = {}
    migs: dict[str, Mig] = {}
    """By GPU instance id."""

    def among(self, only: Collection[str]) -> bool:
        return not only or self.uuid in only or self.index in only

    def samples(self, now: float) -> list[Sample]:
        own = _labels(uuid=self.uuid)
        info = _labels(index=self.index, name=self.name, driver=self.driver)
        found = [Sample(now, names.INFO.name, own + info, 1)]
        for figure, value in self.figures.items():
            if figure in _PLAIN:
                spec, labels = _PLAIN[figure]
                found.append(Sample(now, spec.name, own + labels, value))
        found += _memory(now, own, self.figures, names.MEMORY_USED, names.MEMORY_TOTAL, names.MEMORY_PRESSURE)
        if "throttle_mask" in self.figures:
            mask = int(self.figures["throttle_mask"])
            found.append(Sample(now, names.THROTTLED.name, own, float(mask & _POWER_OR_HEAT > 0)))
            found += (
                Sample(now, names.THROTTLE_REASON.name, (*own, ("reason", reason)), float(mask & bit > 0))
                for reason, bit in THROTTLE_BITS.items()
            )
        for instance, mig in self.migs.items():
            part = own + _labels(mig_instance=instance)
            found.append(Sample(now, names.MIG_INFO.name, part + _labels(profile=mig.profile), 1))
            specs = (names.MIG_MEMORY_USED, names.MIG_MEMORY_TOTAL, names.MIG_MEMORY_PRESSURE)
            found += _memory(now, part, mig.figures, *specs)
        return found


class Xids:
    """Counts XID events. A gauge of the last code would hide repeats, and outlive the fault."""

    def __init__(self) -> None:
        self._counts: Counter[Labels] = Counter()
        self._seen_at: dict[Labels, float] = {}
        self._shown: set[Labels] = set()

    def add(self, uuid: str, xid: int, now: float) -> None:
        key = _labels(uuid=uuid, xid=str(xid))
        if key in self._counts or len(self._counts) < _MAX_XID_SERIES:
            self._counts[key] += 1
            self._seen_at[key] = now

    def came_at(self, now: float) -> bool:
        return now in self._seen_at.values()

    def samples(self, now: float, uuids: Collection[str]) -> Iterator[Sample]:
        for key, count in self._counts.items():
            if key[0][1] in uuids:
                if key not in self._shown:
                    self._shown.add(key)
                    yield Sample(now, names.XIDS.name, key, 0)
                yield Sample(now, names.XIDS.name, key, count)
                yield Sample(now, names.XID_SEEN.name, key, self._seen_at[key])


def _labels(**values: str) -> Labels:
    return tuple((name, value[:_MAX_LABEL_LENGTH]) for name, value in values.items())


def _memory(now: float, labels: Labels, figures: Mapping[str, float], *specs: Spec) -> Iterator[Sample]:
    """Yield used, total and pressure, working out what the source left out."""
    used, free, total = (figures.get(f"memory_{part}") for part in ("used", "free", "total"))
    reserved = figures.get("memory_reserved", 0)
    if used is not None and free is not None:
        total = total or used + free + reserved
    elif total and used is not None:
        free = max(total - used - reserved, 0)
    elif total and free is not None:
        used = max(total - free - reserved, 0)
    if total == 0:  # Unified memory: some drivers answer with zeros instead of refusing.
        return
    pressure = max(1 - free / total, 0) if total and free is not None else None
    for spec, value in zip(specs, (used, total, pressure), strict=True):
        if value is not None:
            yield Sample(now, spec.name, labels, value)
