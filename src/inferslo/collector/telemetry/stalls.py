"""Pressure stall information (PSI), which the kernel keeps for the machine and for each v2 cgroup."""

import re
from collections.abc import Iterator
from pathlib import Path

from inferslo.catalogue import Spec
from inferslo.records import Labels, Sample

_LINE = re.compile(r"^(some|full) .*\bavg60=(\d+\.?\d*) .*\btotal=(\d+)$", re.MULTILINE)


def text_of(path: Path) -> str:
    """Return a kernel file's text, or nothing where this kernel lacks it or refuses it."""
    try:
        return path.read_bytes().decode(errors="replace")
    except OSError:
        return ""


def stalls(
    now: float, folder: Path, suffix: str, labels: Labels, ratio: Spec, total: Spec
) -> Iterator[Sample]:
    for resource in ("cpu", "memory", "io"):
        for kind, percent, microseconds in _LINE.findall(text_of(folder / f"{resource}{suffix}")):
            series = (*labels, ("resource", resource), ("kind", kind))
            yield Sample(now, ratio.name, series, float(percent) / 100)
            yield Sample(now, total.name, series, int(microseconds) / 1e6)
