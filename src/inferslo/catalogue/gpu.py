"""GPUs

From NVML or dcgm-exporter. A figure that the GPU does not support is absent.
"""

from inferslo.catalogue import Spec

_GPU = ("uuid",)
_MIG = ("uuid", "mig_instance")

INFO = Spec("inferslo_gpu_info", "gauge", ("uuid", "index", "name", "driver"), "Always 1.")
UP = Spec("inferslo_gpu_up", "gauge", _GPU, "0 while this GPU gives no figures, for whatever reason.")
LOST = Spec(
    "inferslo_gpu_lost",
    "gauge",
    _GPU,
    "1 while the driver has lost this GPU or wants it reset. Absent while that cannot be told.",
)
HUNG = Spec("inferslo_gpu_hung", "gauge", _GPU, "1 while calls for this GPU do not return. Otherwise absent.")
UTILIZATION = Spec("inferslo_gpu_utilization_ratio", "gauge", _GPU, "The share of time that a kernel ran.")
MEMORY_BUSY = Spec(
    "inferslo_gpu_memory_busy_ratio", "gauge", _GPU, "The share of time that memory was read or written."
)
MEMORY_USED = Spec("inferslo_gpu_memory_used_bytes", "gauge", _GPU, "Memory that programs have allocated.")
MEMORY_TOTAL = Spec("inferslo_gpu_memory_total_bytes", "gauge", _GPU, "Memory in all.")
MEMORY_PRESSURE = Spec(
    "inferslo_gpu_memory_pressure_ratio", "gauge", _GPU, "The share of memory that is not free."
)
TEMPERATURE = Spec("inferslo_gpu_temperature_celsius", "gauge", _GPU, "The core's temperature.")
POWER = Spec("inferslo_gpu_power_watts", "gauge", _GPU, "Power drawn.")
POWER_LIMIT = Spec("inferslo_gpu_power_limit_watts", "gauge", _GPU, "The power limit in force.")
ENERGY = Spec("inferslo_gpu_energy_joules_total", "counter", _GPU, "Energy used since the driver loaded.")
CLOCK = Spec("inferslo_gpu_clock_hertz", "gauge", ("uuid", "clock"), "The sm and memory clocks.")
THROTTLED = Spec("inferslo_gpu_throttled", "gauge", _GPU, "1 while power or heat holds the clocks down.")
THROTTLE_REASON = Spec(
    "inferslo_gpu_throttle_reason",
    "gauge",
    ("uuid", "reason"),
    "1 while this reason, such as power_cap or hardware_thermal, holds the clocks down.",
)
ECC_ERRORS = Spec(
    "inferslo_gpu_ecc_errors_total",
    "counter",
    ("uuid", "kind"),
    "Memory errors since the driver loaded, corrected or uncorrected.",
)
REMAPPED_ROWS = Spec(
    "inferslo_gpu_remapped_rows",
    "gauge",
    ("uuid", "kind"),
    "Memory rows replaced by spares, after corrected or uncorrected errors.",
)
REMAP_PENDING = Spec("inferslo_gpu_remap_pending", "gauge", _GPU, "1 while a remapping waits for a reset.")
REMAP_FAILED = Spec("inferslo_gpu_remap_failed", "gauge", _GPU, "1 if a remapping has ever failed.")
XIDS = Spec(
    "inferslo_gpu_xid_errors_total", "counter", ("uuid", "xid"), "XID events since the agent started."
)
XID_SEEN = Spec(
    "inferslo_gpu_xid_last_seen_timestamp_seconds", "gauge", ("uuid", "xid"), "When this XID last came."
)
MIG_INFO = Spec("inferslo_gpu_mig_info", "gauge", (*_MIG, "profile"), "1 for each MIG instance.")
MIG_MEMORY_USED = Spec("inferslo_gpu_mig_memory_used_bytes", "gauge", _MIG, "An instance's allocated memory.")
MIG_MEMORY_TOTAL = Spec("inferslo_gpu_mig_memory_total_bytes", "gauge", _MIG, "An instance's memory in all.")
MIG_MEMORY_PRESSURE = Spec(
    "inferslo_gpu_mig_memory_pressure_ratio", "gauge", _MIG, "The share of it that is not free."
)
