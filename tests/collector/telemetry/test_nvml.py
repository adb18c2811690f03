"""The real pynvml binding, in the real child process, against a fake driver."""

import ctypes.util
import os
import subprocess
import sys

import psutil
import pytest

from inferslo.collector.telemetry.nvml import REST_SECONDS, RETRY_SECONDS, Nvml
from inferslo.collector.telemetry.source import NothingToReadError, TelemetryError
from tests.support.machine import values
from tests.support.processes import eventually

MIB = 2**20


@pytest.fixture
def nvml(driver):
    sources = []

    def make(**options):
        sources.append(Nvml(10, **options))
        return sources[-1]

    yield make
    for source in sources:
        source.close()
    assert not children()


def children(pid=None):
    found = (child.as_dict(["pid", "cmdline"], ad_value=[]) for child in psutil.Process(pid).children())
    return [child["pid"] for child in found if "nvml_child" in " ".join(child["cmdline"] or ())]


def states(read):
    """Return (up, lost) by the end of each UUID."""
    uuids = [name.split()[1] for name in read if name.startswith("gpu_up")]
    return {uuid[-6:]: (read[f"gpu_up {uuid}"], read.get(f"gpu_lost {uuid}")) for uuid in uuids}


def test_a_healthy_gpu_gives_every_figure_in_base_units(driver, nvml):
    driver.set(throttle=0x4 | 0x1)
    read = {name.replace(" GPU-fake-0", ""): value for name, value in values(nvml().read(0)).items()}

    assert {name: value for name, value in read.items() if value or "reason" not in name} == {
        "gpu_info 0 NVIDIA Fake 580.0": 1,
        "gpu_up": 1,
        "gpu_lost": 0,
        "gpu_utilization_ratio": 0.8,
        "gpu_memory_busy_ratio": 0.4,
        "gpu_memory_used_bytes": 20_000 * MIB,
        "gpu_memory_total_bytes": 80_000 * MIB,
        "gpu_memory_pressure_ratio": pytest.approx(20_400 / 80_000),
        "gpu_temperature_celsius": 61,
        "gpu_power_watts": 350.5,
        "gpu_power_limit_watts": 700,
        "gpu_energy_joules_total": 5_000,
        "gpu_clock_hertz sm": 1.98e9,
        "gpu_clock_hertz memory": 2.619e9,
        "gpu_throttled": 1,
        "gpu_throttle_reason power_cap": 1,
        "gpu_ecc_errors_total corrected": 4,
        "gpu_ecc_errors_total uncorrected": 0,
        "gpu_remapped_rows corrected": 2,
        "gpu_remapped_rows uncorrected": 3,
        "gpu_remap_pending": 1,
        "gpu_remap_failed": 0,
    }


@pytest.mark.parametrize(
    ("setting", "absent"),
    [
        ("no_ecc", ("gpu_ecc", "gpu_remap")),
        ("no_memory", ("gpu_memory_used", "gpu_memory_total", "gpu_memory_pressure")),
        ("mig", ("gpu_utilization", "gpu_memory_busy", "gpu_remap")),
        ("old", ()),
    ],
)
def test_what_is_unsupported_is_absent_and_the_rest_stays(driver, nvml, setting, absent):
    source = nvml()
    everything = values(source.read(0))
    driver.set(**{setting: 1})
    read = {name for name in values(source.read(10)) if not name.startswith("gpu_mig")}

    assert read == {name for name in everything if not name.startswith(absent)}


def test_mig_instances_have_their_own_memory(driver, nvml):
    driver.set(mig=1)
    read = values(nvml().read(0))

    assert read["gpu_mig_info GPU-fake-0 2 3g.40gb"] == 1
    assert read["gpu_mig_memory_used_bytes GPU-fake-0 1"] == 10_000 * MIB
    assert read["gpu_mig_memory_pressure_ratio GPU-fake-0 2"] == 0.5


def test_each_xid_is_counted_by_gpu_and_code(driver, nvml):
    driver.set(count=2)
    source = nvml()
    source.read(0)
    driver.raise_xids(62, 45, 45, gpu=1)
    source.read(10)
    driver.raise_xids(45, gpu=1)
    source.read(20)

    assert {name: value for name, value in values(source.read(30)).items() if "xid" in name} == {
        "gpu_xid_errors_total GPU-fake-1 62": 1,
        "gpu_xid_errors_total GPU-fake-1 45": 3,
        "gpu_xid_last_seen_timestamp_seconds GPU-fake-1 62": 10,
        "gpu_xid_last_seen_timestamp_seconds GPU-fake-1 45": 20,
    }


@pytest.mark.parametrize("code", [15, 16, 999])
def test_a_lost_gpu_hides_no_other_and_can_come_back(driver, nvml, code):
    driver.set(count=3)
    source = nvml()
    source.read(0)
    driver.set(lost=0b010, lost_code=code)
    for now in (10, 10 + REST_SECONDS, 20 + REST_SECONDS):  # The last is read by a new process.
        read = values(source.read(now))
        assert states(read) == {"fake-0": (1, 0), "fake-1": (0, 1), "fake-2": (1, 0)}
        assert "gpu_power_watts GPU-fake-1" not in read
    driver.set(lost=0)
    assert states(values(source.read(30 + REST_SECONDS)))["fake-1"] == (1, 0)


def test_a_gpu_that_drops_out_of_the_list_is_lost(driver, nvml):
    driver.set(count=2)
    source = nvml()
    source.read(0)
    driver.set(count=1)
    assert states(values(source.read(10))) == {"fake-0": (1, 0), "fake-1": (0, 1)}


def test_losing_access_to_every_gpu_is_not_a_lost_gpu(driver, nvml):
    driver.set(count=2)
    source = nvml()
    source.read(0)
    driver.set(lost=0b11, lost_code=999)
    with pytest.raises(TelemetryError, match=r"cannot see the GPUs.*recreate this container"):
        source.read(10)


def test_only_the_chosen_gpus_are_read(driver, nvml):
    driver.set(count=3)
    assert list(states(values(nvml(only=["0", "GPU-fake-2"]).read(0)))) == ["fake-0", "fake-2"]
    with pytest.raises(TelemetryError, match="nvidia-smi -L"):
        nvml(only=["7"]).read(0)


@pytest.mark.parametrize(
    ("settings", "error", "words"),
    [
        ({"init_error": 18}, TelemetryError, "different versions; reload the driver"),
        ({"init_error": 4}, TelemetryError, "no permission"),
        ({"init_error": 999}, TelemetryError, "cannot see the GPUs"),
        ({"init_error": 9}, NothingToReadError, "not loaded"),
        ({"count": 0}, NothingToReadError, "lists no GPU"),
    ],
)
def test_a_driver_that_refuses_is_explained_and_tried_again(driver, nvml, settings, error, words):
    driver.set(**settings)
    source = nvml()
    with pytest.raises(TelemetryError, match=words) as raised:
        source.read(0)
    assert type(raised.value) is error
    assert not children()

    driver.set(init_error=0, count=1)
    assert values(source.read(RETRY_SECONDS))["gpu_up GPU-fake-0"] == 1


def test_a_driver_that_appears_later_is_picked_up(driver, nvml):
    if ctypes.util.find_library("nvidia-ml"):
        pytest.skip("this machine has a real driver")
    driver.library.unlink()
    source = nvml()
    with pytest.raises(NothingToReadError, match="no NVIDIA driver"):
        source.read(0)
    assert not children()

    driver.install()
    assert values(source.read(RETRY_SECONDS))["gpu_up GPU-fake-0"] == 1


@pytest.mark.parametrize(("fault", "words"), [("hang", "no answer in 3 s"), ("crash", "Segmentation fault")])
def test_a_gpu_that_hangs_or_crashes_the_driver_hides_no_other(driver, nvml, caplog, fault, words):
    driver.set(count=3)
    source = nvml(timeout_seconds=3)
    source.read(0)
    driver.raise_xids(79, gpu=1)
    driver.set(**{fault: 0b010})

    for now in (10, 20):
        read = values(source.read(now))
        assert states(read) == {"fake-0": (1, 0), "fake-1": (0, None), "fake-2": (1, 0)}
        assert read["gpu_xid_errors_total GPU-fake-1 79"] == 1
    assert caplog.text.count("cannot read GPU 1") == 1
    assert words in caplog.text
    assert len(children()) == 1

    driver.set(**{fault: 0})
    assert states(values(source.read(10 + REST_SECONDS)))["fake-1"] == (1, 0)


def test_the_only_gpu_crashing_is_a_failed_read(driver, nvml):
    driver.set(crash=1)
    with pytest.raises(TelemetryError, match="Segmentation fault"):
        nvml().read(0)


def test_the_child_is_lean_and_dies_with_a_killed_agent_even_while_it_hangs(driver):
    driver.set(hang=0b10, count=2)
    code = """if True:
        from inferslo.collector.telemetry.nvml_process import NvmlProcess
        process = NvmlProcess(600)
        print(process.ask("0")["uuid"], flush=True)
        process.ask("1")"""
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, env=os.environ) as agent:
        try:
            assert agent.stdout.readline() == b"GPU-fake-0\n"
            child = psutil.Process(*children(agent.pid))
            loaded = " ".join(region.path for region in child.memory_maps())
        finally:
            agent.kill()

    assert "libnvidia-ml" in loaded
    assert "numpy" not in loaded
    assert "pydantic" not in loaded
    eventually(lambda: not child.is_running() or child.status() == "zombie", "the child to go")
