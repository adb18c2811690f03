"""The columns and cells of `nvidia-smi --query-gpu=… --format=csv`. Other columns are left alone."""

import math
import re
from functools import lru_cache

from inferslo.collector.columns.numbers import to_number
from inferslo.collector.formats.csv_grammar import DELIMITERS, split_row
from inferslo.collector.telemetry.gpu import MIB, THROTTLE_BITS
from inferslo.collector.telemetry.source import LARGEST_FIGURE
from inferslo.errors import UsageError

_TEXTS = {
    "timestamp": "time",
    "uuid": "uuid",
    "index": "index",
    "name": "name",
    "driver_version": "driver",
    "pci_bus_id": "bus",
    "bus_id": "bus",
}
_SHARE, _BYTES, _WATTS, _HERTZ, _NONE = ("%", 0.01), ("mib", MIB), ("w", 1), ("mhz", 1e6), ("c", 1)
FIGURES: dict[str, tuple[str, tuple[str, float]]] = {
    "utilization_gpu": ("utilization", _SHARE),
    "utilization_memory": ("memory_busy", _SHARE),
    **{f"memory_{part}": (f"memory_{part}", _BYTES) for part in ("used", "free", "total", "reserved")},
    "temperature_gpu": ("temperature", _NONE),
    **dict.fromkeys(("power_draw", "power_draw_average", "power_draw_instant"), ("power", _WATTS)),
    **dict.fromkeys(("enforced_power_limit", "power_limit"), ("power_limit", _WATTS)),
    **dict.fromkeys(("clocks_current_sm", "clocks_sm"), ("sm_clock", _HERTZ)),
    **dict.fromkeys(("clocks_current_memory", "clocks_mem"), ("memory_clock", _HERTZ)),
    **{
        f"ecc_errors_{kind}_{span}_total": (f"ecc_{kind}", _NONE)
        for span in ("volatile", "aggregate")
        for kind in ("corrected", "uncorrected")
    },
    "remapped_rows_correctable": ("rows_corrected", _NONE),
    "remapped_rows_uncorrectable": ("rows_uncorrected", _NONE),
    "remapped_rows_pending": ("remap_pending", _NONE),
    "remapped_rows_failure": ("remap_failed", _NONE),
    "clocks_event_reasons_active": ("throttle_mask", _NONE),
}
"""Each column's figure and unit. Where two give the same figure, the earlier is preferred."""
_FLAGS = {
    f"clocks_event_reasons_{theirs}": THROTTLE_BITS[ours]
    for theirs, ours in {
        "applications_clocks_setting": "application_clocks",
        "sw_power_cap": "power_cap",
        "hw_slowdown": "hardware_slowdown",
        "sync_boost": "sync_boost",
        "sw_thermal_slowdown": "software_thermal",
        "hw_thermal_slowdown": "hardware_thermal",
        "hw_power_brake_slowdown": "power_brake",
    }.items()
}
LOST = re.compile(r"gpu is lost|requires reset|reset required", re.IGNORECASE)

_WORDS = {"active": 1, "not active": 0, "yes": 1, "no": 0, "true": 1, "false": 0}
_MISSING = re.compile(r"\[.*\]|n/a|not supported|err!")
_HEADER_WORDS = re.compile(r"utiliz|memory|temper|power|clocks|ecc.err|remapped")
_HEADER = re.compile(r"(.*?)\s*(?:[\[(](.*)[\])])?", re.DOTALL)


class Header:
    def __init__(self, names: list[str], delimiter: str) -> None:
        self.delimiter = delimiter
        self.width = max(at for at, name in enumerate(names, 1) if name)
        self.texts = {_TEXTS[name]: at for at, name in enumerate(names) if name in _TEXTS}
        self._figures = [(names.index(name), name, *kind) for name, kind in FIGURES.items() if name in names]
        self._flags = [(names.index(name), name, bit) for name, bit in _FLAGS.items() if name in names]

    @classmethod
    def of(cls, line: str, place: str) -> "Header | None":
        if not _HEADER_WORDS.search(line.lower()):
            return None
        delimiter = max(DELIMITERS, key=line.count)
        columns = [_column_of(cell) for cell in split_row(line, delimiter)]
        for name, unit in columns:
            if name in FIGURES and unit not in ("", FIGURES[name][1][0]):
                raise UsageError(
                    f"{place}: {name} is in {unit}, not in nvidia-smi's unit; use the original file"
                )
        names = [name for name, _ in columns]
        return cls(names, delimiter) if any(name in FIGURES or name in _FLAGS for name in names) else None

    def figures(self, cells: list[str]) -> tuple[dict[str, float], list[str]]:
        """Return a row's figures, and the columns that could not be read."""
        found: dict[str, float] = {}
        bad = []

        def read(at: int, name: str, unit: str) -> float | None:
            try:
                return _number_in(cells[at], unit)
            except ValueError:
                bad.append(name)
                return None

        for at, name, figure, (unit, scale) in self._figures:
            if (value := read(at, name, unit)) is not None:
                found.setdefault(figure, value * scale)
        for at, name, bit in self._flags:
            if (value := read(at, name, "")) is not None:
                found["throttle_mask"] = int(found.get("throttle_mask", 0)) | (bit if value else 0)
        return found, bad


def _column_of(header: str) -> tuple[str, str]:
    """Return `memory_used` and `mib` for `memory.used [MiB]`."""
    parts = _HEADER.fullmatch(header.strip().lower())
    assert parts is not None
    name = re.sub(r"[\W_]+", "_", parts[1]).removeprefix("gpu_").replace("_throttle_", "_event_")
    return name, re.sub(r"[°\s]", "", parts[2] or "")


@lru_cache(maxsize=4096)
def _number_in(cell: str, unit: str) -> float | None:
    """Return None where the driver had no value. Raise ValueError if it is no number of this unit."""
    text = cell.strip().lower()
    if _MISSING.fullmatch(text):
        return None
    if text in _WORDS:
        return _WORDS[text]
    if text.startswith("0x"):
        return int(text[:18], 16)
    # Only watts have decimals, so elsewhere 1,980 and 1.980 are both thousands.
    number = to_number(text.removesuffix(unit).rstrip("°"), whole=unit != "w")
    if number < 0 or number > (100 if unit == "%" else LARGEST_FIGURE):
        raise ValueError(cell)
    return None if math.isnan(number) else number
