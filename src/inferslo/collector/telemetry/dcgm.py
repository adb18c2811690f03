"""GPUs through dcgm-exporter, for clusters that hide them from sidecars."""

import logging
from collections.abc import Collection

from inferslo.collector.telemetry.endpoint import Endpoint
from inferslo.collector.telemetry.gpu import MIB, Gpu, Mig, Xids
from inferslo.collector.telemetry.source import TelemetryError
from inferslo.config.secrets import Secret
from inferslo.records import Sample
from inferslo.units import MINUTE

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
_XID_OFF_THE_BUS = 79
_MAX_TRIES = 10
_MAX_GPUS = 4_096
_CLEARED_SECONDS = 2 * MINUTE
"""A code that has not been shown for this long is gone, as after the exporter's restart."""
_LOCAL_TRAFFIC_HINT = "set internalTrafficPolicy: Local on dcgm-exporter's Service"

log = logging.getLogger(__name__)


class Dcgm:
    """Reads dcgm-exporter. A Service may route each scrape to another node, so pages are never compared."""

    name = "dcgm"

    def __init__(
        self,
        url: str,
        interval_seconds: float,
        only: Collection[str] = (),
        token: Secret | None = None,
        *,
        node: str = "",
        last_xids: dict[str, int] | None = None,
    ) -> None:
        """`node` is the agent's own. `last_xids`, by UUID, is updated in place for its owner to store."""
        self.interval_seconds = interval_seconds
        self._endpoint = Endpoint(url, (_PREFIX + field for field in _FIELDS), token=token)
        self._only = only
        self._node = node
        self._xids = Xids()
        self._last_xids = {} if last_xids is None else last_xids
        self._absent_since: dict[str, float] = {}
        self._first_seen: set[str] = set()
        self._many_nodes = False
        self._knows_own_node = False

    def read(self, now: float) -> list[Sample]:
        gpus = {uuid: gpu for uuid, gpu in self._own_page().items() if gpu.among(self._only)}
        if not gpus:
            raise TelemetryError(
                f"{self._endpoint.address} shows no GPU"
                + (" among telemetry.gpu.only" if self._only else ""),
                "check that it is the dcgm-exporter of this node",
            )
        for uuid, gpu in gpus.items():
            self._follow_xid(uuid, gpu.figures.get("xid"), now)
        return [*(s for gpu in gpus.values() for s in gpu.samples(now)), *self._xids.samples(now, gpus)]

    def _own_page(self) -> dict[str, Gpu]:
        """Scrape until this node answers.

        If it cannot be recognised, take any, so that no fault is missed.
        """
        for _ in range(_MAX_TRIES):
            gpus, hostname = self._scrape()
            self._notice_other_nodes(gpus)
            if (hostname and hostname == self._node) or gpus.keys() & self._only:
                self._knows_own_node = True
                return gpus
            if not self._many_nodes:
                return gpus
        if self._knows_own_node:
            raise TelemetryError(f"only other nodes answered in {_MAX_TRIES} tries", _LOCAL_TRAFFIC_HINT)
        return gpus

    def _notice_other_nodes(self, gpus: Collection[str]) -> None:
        self._first_seen = self._first_seen or set(gpus)
        if gpus and self._first_seen.isdisjoint(gpus) and not self._many_nodes:
            self._many_nodes = True
            log.warning("%s answers for more than one node; %s", self._endpoint.address, _LOCAL_TRAFFIC_HINT)

    def _follow_xid(self, uuid: str, shown: float | None, now: float) -> None:
        """The exporter shows only the last code, for ever, so a change is an event.

        A code at first sight is of unknown age. But only a reboot brings a GPU back onto the bus, and that
        would have cleared the code.
        """
        if uuid not in self._last_xids and len(self._last_xids) >= _MAX_GPUS:
            self._absent_since.pop(oldest := next(iter(self._last_xids)), None)
            del self._last_xids[oldest]
        before, xid = self._last_xids.get(uuid), int(shown or 0)
        if shown is not None:
            self._absent_since.pop(uuid, None)
        elif abs(now - self._absent_since.setdefault(uuid, now)) < _CLEARED_SECONDS:
            xid = before or 0
        if xid and xid != before and (before is not None or xid == _XID_OFF_THE_BUS):
            self._xids.add(uuid, xid, now)
        self._last_xids[uuid] = xid

    def close(self) -> None:
        pass

    def _scrape(self) -> tuple[dict[str, Gpu], str]:
        """Return the GPUs and their node. One that pods or MIG instances share is listed for each."""
        gpus: dict[str, Gpu] = {}
        hostname = ""
        for name, labels, value in self._endpoint.read():
            uuid = labels.get("UUID") or labels.get("uuid")
            if not uuid or not 0 <= value < _BLANK:
                continue
            hostname = labels.get("hostname") or labels.get("Hostname") or hostname
            index, model, driver = (labels.get(k, "") for k in ("gpu", "modelName", "DCGM_FI_DRIVER_VERSION"))
            gpu = gpus.setdefault(uuid, Gpu(uuid, index, model, driver, {"up": 1}))
            field = name.removeprefix(_PREFIX)
            figures, (figure, unit) = gpu.figures, _FIELDS[field]
            if field.startswith("FB_") and (instance := labels.get("GPU_I_ID")):
                figures = gpu.migs.setdefault(instance, Mig(labels.get("GPU_I_PROFILE", ""))).figures
            figures[figure] = value * unit
        return gpus, hostname
