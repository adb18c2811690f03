"""Runs only where there is a real GPU. Keep its load steady meanwhile."""

import shutil
import subprocess
import time
from contextlib import closing

import pytest

from inferslo.collector.telemetry.nvml import Nvml
from tests.support.machine import values

MIB = 2**20
# nvidia-smi's field: our series, its unit, and how far apart two readings may be.
COMPARED = {
    "memory.total": ("gpu_memory_total_bytes {}", MIB, 1),
    "memory.used": ("gpu_memory_used_bytes {}", MIB, 64),
    "utilization.gpu": ("gpu_utilization_ratio {}", 0.01, 10),
    "utilization.memory": ("gpu_memory_busy_ratio {}", 0.01, 10),
    "temperature.gpu": ("gpu_temperature_celsius {}", 1, 3),
    "power.draw": ("gpu_power_watts {}", 1, 25),
    "enforced.power.limit": ("gpu_power_limit_watts {}", 1, 1),
    "clocks.sm": ("gpu_clock_hertz {} sm", 1e6, 150),
    "clocks.mem": ("gpu_clock_hertz {} memory", 1e6, 150),
    "ecc.errors.corrected.volatile.total": ("gpu_ecc_errors_total {} corrected", 1, 0),
    "ecc.errors.uncorrected.volatile.total": ("gpu_ecc_errors_total {} uncorrected", 1, 0),
}


def nvidia_smi(*fields):
    query = ["nvidia-smi", f"--query-gpu={','.join(fields)}", "--format=csv,noheader,nounits"]
    result = subprocess.run(query, capture_output=True, text=True)
    return [] if result.returncode else [line.split(", ") for line in result.stdout.splitlines()]


@pytest.mark.gpu
def test_figures_agree_with_nvidia_smi():
    if not shutil.which("nvidia-smi") or not nvidia_smi("uuid"):
        pytest.skip("there is no NVIDIA GPU here")
    with closing(Nvml(10)) as source:
        before = values(source.read(time.time()))
        rows = nvidia_smi("uuid", "index", "name", "driver_version", *COMPARED)
        after = values(source.read(time.time()))

    assert len(rows) == sum(name.startswith("gpu_info") for name in after)
    for uuid, index, name, driver, *cells in rows:
        assert after[f"gpu_info {uuid} {index} {name} {driver}"] == 1
        assert (after[f"gpu_up {uuid}"], after[f"gpu_lost {uuid}"]) == (1, 0)
        for (field, (series, unit, slack)), cell in zip(COMPARED.items(), cells, strict=True):
            ours = [
                read[series.format(uuid)] / unit for read in (before, after) if series.format(uuid) in read
            ]
            print(f"{field}: nvidia-smi {cell}, inferslo {ours}")
            if cell[0].isdigit():
                assert min(ours) - slack <= float(cell) <= max(ours) + slack, field
            else:
                assert not ours, field
