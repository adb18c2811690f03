"""When a GPU has failed: it is lost or hangs, or it has just had an error that calls for a reset."""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from inferslo.catalogue import gpu as names
from inferslo.records import Sample
from inferslo.slo.alerts import AlertKey, Condition, Severity
from inferslo.units import HOUR, MINUTE, format_count

RESET_XIDS = {
    "46": "stopped processing",
    "48": "double-bit ECC error",
    "62": "microcontroller halt",
    "64": "row remapping failed",
    "74": "NVLink error",
    "79": "fallen off the bus",
    "95": "uncontained ECC error",
    "109": "context switch timeout",
    "110": "security fault",
    "119": "GSP timeout",
    "120": "GSP error",
    "136": "link training failed",
    "140": "unrecovered ECC error",
    "143": "initialisation error",
    "151": "key rotation error",
    "154": "the driver asks for recovery",
    "156": "a unit was retired",
    "158": "fatal timeout",
}
"""Those for which NVIDIA's catalogue prescribes a reset or a reboot. 144 to 150 and 155 are often harmless,
and 154 reports those that are not. It also follows other errors, and is then all that dcgm-exporter shows."""
QUIET_SECONDS = HOUR
"""An error's alert ends after this long without another, if no reset is seen first."""
FORGET_SECONDS = 15 * MINUTE
"""What is no longer listed is given up after this long: it has been taken out or replaced."""

UNREADABLE_SECONDS = 3 * MINUTE
"""Long enough for a driver to be reloaded, or an exporter restarted."""

_USED = {
    spec.name
    for spec in (names.INFO, names.UP, names.LOST, names.HUNG, names.ENERGY, names.ECC_ERRORS, names.XID_SEEN)
}


def placeholder_uuid(index: str) -> str:
    """Name a GPU whose UUID is not known."""
    return f"index-{index}"


class GpuState(Struct):
    heard_at: float = 0
    index: str = ""
    name: str = ""
    lost: bool = False
    hung: bool = False
    energy_joules: float | None = None
    uncorrected: float | None = None
    xid_at: float = 0
    xid_times: dict[str, float] = {}
    """Tells a new XID from one that is reported again, once the clock has been set back."""
    error_at: float = 0
    xids: list[str] = []
    new_uncorrected: int = 0
    first_heard_at: float = 0
    """Tells whether two states of one GPU were kept apart, so that their errors add up."""
    unread_seconds: float | None = None
    """How long reads of this GPU alone have failed. None until one has worked."""

    def clear(self) -> None:
        self.xids, self.new_uncorrected = [], 0


class Unreadable(Struct):
    """A run of readings that showed no GPU."""

    failed_at: float
    seconds: float = 0
    problem: str = ""
    is_fault: bool = False
    """Whether the driver has stopped showing GPUs that it showed, and not just the agent's view is broken."""


class GpuFaults(Struct):
    gpus: dict[str, GpuState] = {}
    """By UUID."""
    driver_hung_at: float | None = None
    """When the driver was last known to answer for no GPU at all."""
    unreadable: Unreadable | None = None

    def observe(self, samples: Iterable[Sample], now: float) -> None:
        by_gpu: dict[str, list[Sample]] = {}
        for sample in samples:
            if sample.name in _USED:
                by_gpu.setdefault(sample.labels[0][1], []).append(sample)
        for uuid, own in by_gpu.items():
            _update(gpu := self.gpus.setdefault(uuid, GpuState(first_heard_at=now)), own, now)
            if uuid != (placeholder := placeholder_uuid(gpu.index)) and not (gpu.lost or gpu.hung):
                self.gpus.pop(placeholder, None)  # It was first seen lost, and has now given its UUID.

    def hold(self, now: float) -> None:
        """Note that the GPUs could not be seen, which is no sign that they have recovered."""
        for gpu in self.gpus.values():
            gpu.heard_at = now
        if self.driver_hung_at is not None:
            self.driver_hung_at = now
        if self.unreadable:
            self.unreadable.failed_at = now

    def fail(self, problem: str, now: float, *, from_driver: bool) -> None:
        """Note a reading that failed as a whole."""
        run = self.unreadable = self.unreadable or Unreadable(now)
        run.seconds += _since(run.failed_at, now)
        run.problem, run.is_fault = problem, from_driver and bool(self.gpus)
        self.hold(now)

    def recall(self, earlier: "GpuFaults") -> None:
        """Merge in the GPUs and errors of a state from before this one began."""
        for uuid, was in earlier.gpus.items():
            gpu = self.gpus.setdefault(uuid, was)
            reset = _fell(was.energy_joules, gpu.energy_joules) or _fell(was.uncorrected, gpu.uncorrected)
            if was.first_heard_at != gpu.first_heard_at and not reset:
                gpu.xids = sorted({*gpu.xids, *was.xids}, key=int)
                gpu.new_uncorrected += was.new_uncorrected
                gpu.first_heard_at, gpu.error_at = was.first_heard_at, max(gpu.error_at, was.error_at)

    def conditions(self, now: float, severity: Severity | None) -> Iterator[Condition]:
        if self.driver_hung_at is not None and now - self.driver_hung_at >= FORGET_SECONDS:
            self.driver_hung_at = None
        if self.unreadable and now - self.unreadable.failed_at >= FORGET_SECONDS:
            self.unreadable = None
        if self.driver_hung_at is not None and severity:
            summary = "calls to the NVIDIA driver hang; move traffic off this machine, then reboot it"
            yield Condition(AlertKey("gpu_fault", severity), summary)
        elif (run := self.unreadable) and run.seconds >= UNREADABLE_SECONDS and severity:
            if not run.is_fault:
                summary = f"the GPUs cannot be read, so a fault would go unseen: {run.problem}"
                yield Condition(AlertKey("gpu_fault", "ticket"), summary)
            elif not any(gpu.lost or gpu.hung for gpu in self.gpus.values()):
                yield Condition(AlertKey("gpu_fault", severity), f"no GPU can be read: {run.problem}")
        for uuid, gpu in list(self.gpus.items()):
            if now - gpu.error_at >= QUIET_SECONDS:
                gpu.clear()
            if now - gpu.heard_at >= FORGET_SECONDS:
                gpu.lost = gpu.hung = False
                gpu.unread_seconds = None
            faults = list(_faults(gpu))
            if faults and severity:
                details = {"gpu_index": gpu.index, "gpu_name": gpu.name, "xids": ",".join(gpu.xids)}
                yield Condition(
                    AlertKey("gpu_fault", severity, group=(("uuid", uuid),)),
                    f"{self.title(uuid)} {' and '.join(faults)}; move traffic off it, then reset it",
                    {name: value for name, value in details.items() if value},
                )
            elif not faults and now - gpu.heard_at >= FORGET_SECONDS:
                del self.gpus[uuid]

    def title(self, uuid: str) -> str:
        """Return `GPU 0 (NVIDIA H100)`, or as much of it as is known."""
        gpu = self.gpus.get(uuid, GpuState())
        return (f"GPU {gpu.index}" if gpu.index else uuid) + (f" ({gpu.name})" if gpu.name else "")


def _update(gpu: GpuState, samples: list[Sample], now: float) -> None:
    # A GPU that answered at all says whether it is lost.
    if any(sample.name == names.LOST.name for sample in samples):
        gpu.unread_seconds = 0
    elif gpu.unread_seconds is not None and any(s.name == names.UP.name and not s.value for s in samples):
        gpu.unread_seconds += _since(gpu.heard_at, now)
    gpu.heard_at = now
    energy = uncorrected = None
    xids = {}
    for sample in samples:
        labels = dict(sample.labels)
        if sample.name == names.INFO.name:
            gpu.index, gpu.name = labels["index"], labels["name"] or gpu.name
        elif sample.name == names.LOST.name:
            gpu.lost, gpu.hung = bool(sample.value), False
        elif sample.name == names.HUNG.name:
            gpu.hung = True
        elif sample.name == names.ENERGY.name:
            energy = sample.value
        elif labels.get("kind") == "uncorrected":
            uncorrected = sample.value
        elif (xid := labels.get("xid", "")) in RESET_XIDS:
            unheard = sample.value != gpu.xid_times.get(xid) and now - sample.value < QUIET_SECONDS
            if unheard and (sample.value > gpu.xid_at or gpu.xid_at > now):
                xids[xid] = sample.value
            gpu.xid_times[xid] = sample.value

    # Both counters start again from 0 when the GPU is reset or the driver is reloaded.
    if _fell(gpu.energy_joules, energy) or _fell(gpu.uncorrected, uncorrected):
        gpu.clear()
    if energy is not None:
        gpu.energy_joules = energy
    if uncorrected is not None:
        # Errors from before the first sight of a GPU are of unknown age, and page no one.
        before = uncorrected if gpu.uncorrected is None else gpu.uncorrected
        if new := int(uncorrected - before if uncorrected >= before else uncorrected):
            gpu.new_uncorrected += new
            gpu.error_at = now
        gpu.uncorrected = uncorrected
    if xids:
        gpu.xids = sorted({*gpu.xids, *xids}, key=int)
        gpu.xid_at, gpu.error_at = max(xids.values()), now


def _since(reading_at: float, now: float) -> float:
    """Return the time since the last reading, capped at a minute: the rest was not watched."""
    return min(max(now - reading_at, 0), MINUTE)


def _fell(before: float | None, after: float | None) -> bool:
    return before is not None and after is not None and after < before


def _faults(gpu: GpuState) -> Iterator[str]:
    if gpu.lost:
        yield "is lost to the driver"
    if gpu.hung:
        yield "hangs every call to the driver"
    elif not gpu.lost and (gpu.unread_seconds or 0) >= UNREADABLE_SECONDS:
        yield "fails or crashes every call to the driver"
    if gpu.xids:
        yield "reported " + ", ".join(f"XID {xid} ({RESET_XIDS[xid]})" for xid in gpu.xids)
    if gpu.new_uncorrected:
        yield f"had {format_count(gpu.new_uncorrected, 'new uncorrected ECC error')}"
