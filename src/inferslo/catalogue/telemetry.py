"""Telemetry sources

`source` is `nvml`, `dcgm`, `host`, `process`, `cgroup` or a scraped server.
"""

from inferslo.catalogue import Spec

UP = Spec(
    "inferslo_telemetry_up",
    "gauge",
    ("source",),
    "0 while a source cannot be read. Absent where there is nothing to read, such as NVML without a GPU.",
)
DURATION = Spec("inferslo_telemetry_duration_seconds", "gauge", ("source",), "How long the last read took.")
ERRORS = Spec("inferslo_telemetry_errors_total", "counter", ("source",), "Reads that failed.")
DROPPED = Spec(
    "inferslo_telemetry_dropped_total",
    "counter",
    (),
    "Minutes of a series that the ledger did not keep, because it was full of series or unwritable.",
)
