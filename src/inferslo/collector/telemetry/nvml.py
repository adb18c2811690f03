"""GPUs through NVML. Each is queried by itself, so that a bad one hides no other."""

import logging
from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

from inferslo.collector.telemetry.gpu import Gpu, Mig, Xids
from inferslo.collector.telemetry.nvml_process import NvmlProcess
from inferslo.collector.telemetry.source import DriverHangError, NothingToReadError, TelemetryError
from inferslo.records import Sample
from inferslo.slo.gpu_faults import placeholder_uuid
from inferslo.units import MINUTE

RETRY_SECONDS = 30
"""Between attempts to reach the driver, each of which costs a process."""
REST_SECONDS = 5 * MINUTE
"""How long a GPU that hung or crashed a read is left alone, and how often a lost one is looked for anew."""

_MIN_HANGS_FOR_FAULT = 2
"""A busy driver, or an agent short of CPU, may miss one deadline."""
_NO_DRIVER = {12: "no NVIDIA driver was found", 9: "the NVIDIA driver is not loaded"}
_HIDDEN_GPU_HINT = (
    "check nvidia-smi on the host: if it works there, recreate this container, which has lost access"
)
_REFUSALS = {
    4: ("there is no permission to use the NVIDIA driver", "give the agent access to /dev/nvidia*"),
    18: ("NVML and the loaded driver are of different versions", "reload the driver, or reboot"),
}

log = logging.getLogger(__name__)


class Nvml:
    name = "nvml"

    def __init__(
        self,
        interval_seconds: float,
        only: Collection[str] = (),
        uuids: Mapping[str, str] | None = None,
        timeout_seconds: float = 10,
    ) -> None:
        """`uuids` are those last seen at each index, since a lost GPU cannot give its own."""
        self.interval_seconds = interval_seconds
        self._only = only
        self._uuids = dict(uuids or {})
        self._process = NvmlProcess(timeout_seconds)
        self._xids = Xids()
        self._seen: dict[str, Gpu] = {}
        self._resting: dict[int, tuple[float, TelemetryError]] = {}
        self._failure: tuple[float, TelemetryError] | None = None
        self._ailing_since: float | None = None
        self._hangs: Counter[str] = Counter()
        """By question, how many times in a row it got no answer."""
        self._failed_once: set[int] = set()
        """The GPUs that are asked again at once, since one failure may be chance."""

    def read(self, now: float) -> list[Sample]:
        if self._failure is None or abs(now - self._failure[0]) >= RETRY_SECONDS:
            try:
                gpus, self._failure = self._gpus(now), None
            except TelemetryError as error:
                self._process.end()
                self._failure = now, error
            else:
                samples = [sample for gpu in gpus for sample in gpu.samples(now)]
                return [*samples, *self._xids.samples(now, {gpu.uuid for gpu in gpus})]
        raise self._failure[1].with_traceback(None)

    def close(self) -> None:
        self._process.close()

    def _gpus(self, now: float) -> list[Gpu]:
        count, driver = self._census(now)
        replies = [self._ask(index, now) for index in range(count)]
        any_answers = any(reply.get("figures") for reply in replies)
        found = [self._gpu(str(index), reply, driver, any_answers) for index, reply in enumerate(replies)]
        # A GPU's last XID may be all that there is to tell.
        if not (any("lost" in gpu.figures for gpu in found) or self._xids.came_at(now)):
            errors = [*(error for _, error in self._resting.values()), _cannot_see("gives no figures")]
            raise next((error for error in errors if isinstance(error, DriverHangError)), errors[0])
        gpus = {gpu.uuid: gpu for gpu in found if not gpu.figures["up"]}
        gpus |= {gpu.uuid: gpu for gpu in found if gpu.figures["up"]}
        for uuid, before in self._seen.items():
            # Once started anew, the driver may just leave out a GPU that it has lost.
            if uuid not in gpus and count < len(self._seen) and all(gpu.figures["up"] for gpu in found):
                gpus[uuid] = Gpu(uuid, before.index, before.name, driver, {"up": 0, "lost": 1})
        self._seen = gpus
        self._restart_process(now, ailing=any(gpu.figures.get("lost", 1) for gpu in gpus.values()))
        if chosen := [gpu for gpu in gpus.values() if gpu.among(self._only)]:
            return chosen
        raise TelemetryError("no GPU is among telemetry.gpu.only", "compare that list with `nvidia-smi -L`")

    def _census(self, now: float) -> tuple[int, str]:
        census = self._query("census")
        for uuid, xid in census.get("xids", ()):
            self._xids.add(uuid, xid, now)
        if census.get("count"):
            return census["count"], census["driver"]
        code = census.get("error")
        if code in _REFUSALS:
            raise TelemetryError(*_REFUSALS[code])
        absence = "the NVIDIA driver lists no GPU" if census.get("count") == 0 else _NO_DRIVER.get(code or 0)
        if absence is None:
            raise _cannot_see(f"failed with error {code}" if code else "cannot list them")
        if self._seen:
            raise TelemetryError(f"cannot see the GPUs any more: {absence}", _HIDDEN_GPU_HINT)
        raise NothingToReadError(
            f"no GPU telemetry: {absence}",
            "if the service has a GPU, give the agent access to it, or set telemetry.gpu.dcgm_url",
        )

    def _ask(self, index: int, now: float) -> dict[str, Any]:
        resting = self._resting.get(index)
        unconfirmed = index in self._failed_once or 0 < self._hangs[str(index)] < _MIN_HANGS_FOR_FAULT
        self._failed_once.discard(index)
        if resting and abs(now - resting[0]) < REST_SECONDS and not unconfirmed:
            return {}
        try:
            reply = self._query(str(index))
        except TelemetryError as error:
            if not resting:
                log.warning("cannot read GPU %d: %s", index, error)
                self._failed_once.add(index)
            self._resting[index] = resting[0] if resting and unconfirmed else now, error
            self._census(now)  # If the whole driver is stuck, this fails too, and spares the other GPUs.
            return {}
        if self._resting.pop(index, None):
            log.info("GPU %d can be read again", index)
        return reply

    def _query(self, question: str) -> dict[str, Any]:
        """Query the NVML process. Raise DriverHangError only if a new process hangs on the query too."""
        hangs = self._hangs.pop(question, 0)
        try:
            return self._process.ask(question)
        except DriverHangError as error:
            self._hangs[question] = hangs + 1
            if hangs + 1 < _MIN_HANGS_FOR_FAULT:
                raise TelemetryError(error.cause, error.fix) from None
            raise

    def _gpu(self, index: str, reply: Mapping[str, Any], driver: str, any_answers: bool) -> Gpu:
        uuid = self._uuids[index] = reply.get("uuid") or self._uuids.get(index) or placeholder_uuid(index)
        name = reply.get("name") or self._seen.get(uuid, Gpu(uuid)).name
        figures = dict(reply.get("figures", {}))
        figures["up"] = float(bool(figures))
        # "Unknown error" from one GPU among others means that it is lost; from all, that access is.
        if (lost := reply.get("lost") or (reply.get("odd") and any_answers)) or figures["up"]:
            figures["lost"] = float(bool(lost))
        if self._hangs[index] >= _MIN_HANGS_FOR_FAULT:
            figures["hung"] = 1
        migs = {instance: Mig(**mig) for instance, mig in reply.get("migs", {}).items()}
        return Gpu(uuid, index, name, driver, figures, migs)

    def _restart_process(self, now: float, *, ailing: bool) -> None:
        """Restart the NVML process, to which a GPU stays lost even after it has been reset."""
        if not ailing:
            self._ailing_since = None
        elif self._ailing_since is None:
            self._ailing_since = now
        elif abs(now - self._ailing_since) >= REST_SECONDS:
            self._ailing_since = now
            self._process.end()


def _cannot_see(what: str) -> TelemetryError:
    return TelemetryError(
        f"cannot see the GPUs, which need not mean that they failed: NVML {what}", _HIDDEN_GPU_HINT
    )
