"""The only code that calls the NVIDIA driver. It runs as a process of its own, and imports none of the agent.

Each line on standard input asks for the `census` or for a GPU's index, and gets one line of JSON.
"""

import ctypes
import json
import os
import resource
import select
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

_LIBRARY_NOT_FOUND = 12
_LOST = (15, 16, 28)  # Lost, reset required, not found.
_UNKNOWN = 999
_MAX_EVENTS = 1_000


class Driver:
    def __init__(self, nvml: Any) -> None:
        self._nvml = nvml
        self._errors: list[int] = []
        self._version = self._ask("SystemGetDriverVersion") or ""
        self._events = self._ask("EventSetCreate")
        self._opened: dict[int, tuple[Any, str, str]] = {}
        self._uuids: dict[int | None, str] = {}

    def census(self) -> dict[str, Any]:
        """Take the XIDs that the driver has queued. They come first, since a failed GPU may crash a read."""
        xids: list[tuple[str, int]] = []
        while self._uuids and len(xids) < _MAX_EVENTS:
            if (event := self._ask("EventSetWait", self._events, 0)) is None:
                break
            xids.append((self._uuids.get(_address(event.device), ""), event.eventData))
        return {"count": self._ask("DeviceGetCount"), "driver": self._version, "xids": xids}

    def gpu(self, index: int) -> dict[str, Any]:
        self._errors = []
        if index not in self._opened:
            self._open(index)
        handle, uuid, name = self._opened.get(index, (None, "", ""))
        figures = {} if handle is None else self._figures(handle)
        migs = self._migs(handle) if figures else {}
        lost = any(error in _LOST for error in self._errors)
        unknown = _UNKNOWN in self._errors and not figures
        return {"uuid": uuid, "name": name, "figures": figures, "migs": migs, "lost": lost, "odd": unknown}

    def _open(self, index: int) -> None:
        handle = self._ask("DeviceGetHandleByIndex", index)
        if handle is not None and (uuid := self._ask("DeviceGetUUID", handle)):
            self._opened[index] = handle, uuid, self._ask("DeviceGetName", handle) or ""
            if self._events is not None:
                self._ask(
                    "DeviceRegisterEvents", handle, self._nvml.nvmlEventTypeXidCriticalError, self._events
                )
                self._uuids[_address(handle)] = uuid

    def _figures(self, handle: Any) -> dict[str, float]:
        def get(name: str, *arguments: int, older: str = "") -> Any:
            value = self._ask(f"DeviceGet{name}", handle, *arguments)
            return get(older, *arguments) if value is None and older else value

        found = self._memory(handle)
        if (busy := get("UtilizationRates")) is not None:
            found |= {"utilization": busy.gpu / 100, "memory_busy": busy.memory / 100}
        if (rows := get("RemappedRows")) is not None:
            found |= zip(
                ("rows_corrected", "rows_uncorrected", "remap_pending", "remap_failed"), rows, strict=True
            )
        readings = {
            "temperature": (get("TemperatureV", 0, older="Temperature"), 1000),
            "power": (get("PowerUsage"), 1),
            "power_limit": (get("EnforcedPowerLimit"), 1),
            "energy": (get("TotalEnergyConsumption"), 1),
            "sm_clock": (get("ClockInfo", self._nvml.NVML_CLOCK_SM), 10**9),
            "memory_clock": (get("ClockInfo", self._nvml.NVML_CLOCK_MEM), 10**9),
            "throttle_mask": (get("CurrentClocksEventReasons", older="CurrentClocksThrottleReasons"), 1000),
            "ecc_corrected": (get("TotalEccErrors", 0, self._nvml.NVML_VOLATILE_ECC), 1000),
            "ecc_uncorrected": (get("TotalEccErrors", 1, self._nvml.NVML_VOLATILE_ECC), 1000),
        }
        return found | {
            name: value * thousandths / 1000
            for name, (value, thousandths) in readings.items()
            if value is not None
        }

    def _memory(self, handle: Any) -> dict[str, float]:
        # The first version counts the driver's reserve as used, and so disagrees with nvidia-smi.
        memory = self._ask("DeviceGetMemoryInfo", handle, self._nvml.nvmlMemory_v2)
        if memory is None and (memory := self._ask("DeviceGetMemoryInfo", handle)) is None:
            return {}
        return {"memory_used": memory.used, "memory_free": memory.free, "memory_total": memory.total}

    def _migs(self, handle: Any) -> dict[str, Any]:
        mode = self._ask("DeviceGetMigMode", handle)
        slots = self._ask("DeviceGetMaxMigDeviceCount", handle) if mode and mode[0] else None
        found = {}
        for slot in range(slots or 0):
            part = self._ask("DeviceGetMigDeviceHandleByIndex", handle, slot)
            if part is not None and (instance := self._ask("DeviceGetGpuInstanceId", part)) is not None:
                profile = (self._ask("DeviceGetName", part) or "").partition("MIG ")[2]
                found[str(instance)] = {"profile": profile, "figures": self._memory(part)}
        return found

    def _ask(self, name: str, *arguments: Any) -> Any:
        """Return None, and note why, where the binding, the driver or the GPU cannot answer."""
        function: Callable[..., Any] | None = getattr(self._nvml, f"nvml{name}", None)
        try:
            if function is not None:
                return function(*arguments)
        except self._nvml.NVMLError as error:
            self._errors.append(error.value)
        except UnicodeDecodeError:  # Some drivers return bytes of no encoding for a name.
            pass
        return None


def _address(handle: Any) -> int | None:
    return ctypes.cast(handle, ctypes.c_void_p).value


def _start() -> Driver | int:
    """Return the driver, or NVML's code for why not."""
    try:
        ctypes.CDLL("libnvidia-ml.so.1")  # Most of a futile attempt's cost would be importing the binding.
    except OSError:
        return _LIBRARY_NOT_FOUND
    # The binding imports this without using it, and with it subprocess, shutil and three compressors.
    sys.modules.setdefault("ctypes.util", SimpleNamespace(find_library=lambda name: None))  # type: ignore[arg-type]
    import pynvml

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError as error:
        return int(error.value)
    return Driver(pynvml)


def _exit_with_parent() -> None:
    """The pipe closes however the agent ends, and this thread runs even while a call hangs."""
    hangup = select.poll()
    hangup.register(0, select.POLLHUP)
    hangup.poll()
    os._exit(0)


def main() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # The library prints warnings of its own.
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    driver = _start()
    with suppress(BrokenPipeError):
        for line in sys.stdin:
            if isinstance(driver, int):
                reply: dict[str, Any] = {"error": driver}
            else:
                reply = driver.census() if line == "census\n" else driver.gpu(int(line))
            print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main()
