"""GPUs through dcgm-exporter, for clusters that hide them from sidecars."""

from collections.abc import Collection

from inferslo.collector.telemetry.endpoint import Endpoint
from inferslo.collector.telemetry.gpu import MIB, Gpu, Mig, Xids
from inferslo.collector.telemetry.source import TelemetryError
from inferslo.config.secrets import Secret
from inferslo.records import Sample

_PREFIX = "DCGM_FI_DEV_"
_FIELDS = {
    "GPU_UTIL": ("utilization", 0.01),
    "MEM_COPY_UTIL": ("memory_busy", 0.01),
    "FB_USED": ("memory_used", MIB),
    "FB_FREE": ("memory_free", MIB),
    "FB_RESERVED": ("memory_reserved", MIB),
    "FB_TOTAL": ("memory_total", MIB),
    "GPU_TEMP": ("temperature", 1),
    "POWER_USAGE": ("power", 1),
    "ENFORCED_POWER_LIMIT": ("power_limit", 1),
    "TOTAL_ENERGY_CONSUMPTION": ("energy", 0.001),
    "SM_CLOCK": ("sm_clock", 1e6),
    "MEM_CLOCK": ("memory_clock", 1e6),
    "CLOCKS_EVENT_REASONS": ("throttle_mask", 1),
    "CLOCK_THROTTLE_REASONS": ("throttle_mask", 1),
    "ECC_SBE_VOL_TOTAL": ("ecc_corrected", 1),
    "ECC_DBE_VOL_TOTAL": ("ecc_uncorrected", 1),
    "CORRECTABLE_REMAPPED_ROWS": ("rows_corrected", 1),
    "UNCORRECTABLE_REMAPPED_ROWS": ("rows_uncorrected", 1),
    "ROW_REMAP_PENDING": ("remap_pending", 1),
    "ROW_REMAP_FAILURE": ("remap_failed", 1),
    "XID_ERRORS": ("xid", 1),
}
_BLANK = 2**47
"""DCGM's marks for "not supported" and the like start here for floats, and higher for 64-bit integers."""


class Dcgm:
    name = "dcgm"

    def __init__(
        self, url: str, interval_seconds: float, only: Collection[str] = (), token: Secret | None = None
    ) -> None:
        self.interval_seconds = interval_seconds
        self._endpoint = Endpoint(url, (_PREFIX + field for field in _FIELDS), token=token)
        self._only = only
        self._xids = Xids()
        self._last_xids: dict[str, float] = {}

    def read(self, now: float) -> list[Sample]:
        gpus = {uuid: gpu for uuid, gpu in self._scrape().items() if gpu.among(self._only)}
        if not gpus:
            raise TelemetryError(
                f"{self._endpoint.address} shows no GPU"
                + (" among telemetry.gpu.only" if self._only else ""),
                "check that it is the dcgm-exporter of this node",
            )
        # The exporter shows only the last code, for ever. A change is an event; the first sight is history.
        before, self._last_xids = self._last_xids, {}
        for uuid, gpu in gpus.items():
            xid = self._last_xids[uuid] = gpu.figures.get("xid", before.get(uuid, 0))
            if xid and xid != before.get(uuid, xid):
                self._xids.add(uuid, int(xid), now)
        return [*(s for gpu in gpus.values() for s in gpu.samples(now)), *self._xids.samples(now, gpus)]

    def close(self) -> None:
        pass

    def _scrape(self) -> dict[str, Gpu]:
        """A GPU that several pods or MIG instances share is listed for each, and is read once."""
        gpus: dict[str, Gpu] = {}
        for name, labels, value in self._endpoint.read():
            uuid = labels.get("UUID") or labels.get("uuid")
            if not uuid or not 0 <= value < _BLANK:
                continue
            index, model, driver = (labels.get(k, "") for k in ("gpu", "modelName", "DCGM_FI_DRIVER_VERSION"))
            gpu = gpus.setdefault(uuid, Gpu(uuid, index, model, driver, {"up": 1}))
            field = name.removeprefix(_PREFIX)
            figures, (figure, unit) = gpu.figures, _FIELDS[field]
            if field.startswith("FB_") and (instance := labels.get("GPU_I_ID")):
                figures = gpu.migs.setdefault(instance, Mig(labels.get("GPU_I_PROFILE", ""))).figures
            figures[figure] = value * unit
        return gpus
