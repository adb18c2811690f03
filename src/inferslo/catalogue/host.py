"""Host, serving process and container

`cgroup` says whose control group was read: the `server`'s, or the `agent`'s own, which in a sidecar is not
the server's. A stall's `kind` is `some` (one task or more waited) or `full` (all did).
"""

from inferslo.catalogue import Spec

_CGROUP = ("cgroup",)
_STALL = ("resource", "kind")

CPUS = Spec("inferslo_host_cpu_cores", "gauge", (), "The machine's logical processors.")
CPU_UTILIZATION = Spec(
    "inferslo_host_cpu_utilization_ratio", "gauge", (), "The share of them that was busy since the last read."
)
CPU_SECONDS = Spec(
    "inferslo_host_cpu_seconds_total", "counter", ("mode",), "Processor time: busy, idle, iowait or steal."
)
MEMORY_USED = Spec("inferslo_host_memory_used_bytes", "gauge", (), "Memory that is not available.")
MEMORY_TOTAL = Spec(
    "inferslo_host_memory_total_bytes", "gauge", (), "The machine's memory, whatever a container's limit."
)
STALL = Spec(
    "inferslo_host_stall_ratio",
    "gauge",
    _STALL,
    "The share of the last minute that tasks waited for cpu, memory or io (PSI).",
)
STALL_SECONDS = Spec("inferslo_host_stall_seconds_total", "counter", _STALL, "Time that tasks waited.")

PROCESS_CPU = Spec(
    "inferslo_host_process_cpu_seconds_total",
    "counter",
    (),
    "CPU time of the serving process and its children.",
)
PROCESS_MEMORY = Spec(
    "inferslo_host_process_resident_memory_bytes",
    "gauge",
    (),
    "Their resident memory, with shared pages counted in each.",
)
PROCESS_THREADS = Spec("inferslo_host_process_threads", "gauge", (), "Their threads.")
PROCESS_STARTED = Spec(
    "inferslo_host_process_start_time_seconds", "gauge", (), "When the serving process started."
)

CGROUP_INFO = Spec("inferslo_host_cgroup_info", "gauge", ("cgroup", "version", "path"), "Always 1.")
CGROUP_CPU_LIMIT = Spec(
    "inferslo_host_cgroup_cpu_limit_cores", "gauge", _CGROUP, "The CPU quota. Absent without one."
)
CGROUP_CPU = Spec("inferslo_host_cgroup_cpu_seconds_total", "counter", _CGROUP, "CPU time used.")
CGROUP_PERIODS = Spec(
    "inferslo_host_cgroup_cpu_periods_total", "counter", _CGROUP, "Quota periods in which it ran."
)
CGROUP_THROTTLED_PERIODS = Spec(
    "inferslo_host_cgroup_cpu_throttled_periods_total", "counter", _CGROUP, "Those in which it ran out."
)
CGROUP_THROTTLED = Spec(
    "inferslo_host_cgroup_cpu_throttled_seconds_total", "counter", _CGROUP, "Time that the quota held it up."
)
CGROUP_MEMORY_LIMIT = Spec(
    "inferslo_host_cgroup_memory_limit_bytes", "gauge", _CGROUP, "The memory limit. Absent without one."
)
CGROUP_WORKING_SET = Spec(
    "inferslo_host_cgroup_memory_working_set_bytes",
    "gauge",
    _CGROUP,
    "Memory used, less inactive file cache, as Kubernetes counts it.",
)
CGROUP_MEMORY_PRESSURE = Spec(
    "inferslo_host_cgroup_memory_pressure_ratio",
    "gauge",
    _CGROUP,
    "The share of the limit that is taken by memory other than file cache.",
)
CGROUP_OOM_KILLS = Spec(
    "inferslo_host_cgroup_oom_kills_total", "counter", _CGROUP, "Processes killed for lack of memory."
)
CGROUP_STALL = Spec(
    "inferslo_host_cgroup_stall_ratio",
    "gauge",
    (*_CGROUP, *_STALL),
    "The share of the last minute that its tasks waited (cgroup v2).",
)
CGROUP_STALL_SECONDS = Spec(
    "inferslo_host_cgroup_stall_seconds_total", "counter", (*_CGROUP, *_STALL), "Time that they waited."
)
