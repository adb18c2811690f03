"""The lower half of the GPU and host dashboard: the container, and the machine that it runs on."""

from inferslo.catalogue import host
from inferslo.exporters.dashboards.frame import Line
from inferslo.exporters.dashboards.panels import Query, graph, limit
from inferslo.exporters.dashboards.queries import events, gauge, most, rate, ratio, total
from inferslo.slo.machine import MachinePolicy

_EACH, _NAME = "instance, cgroup", "{{cgroup}} on {{instance}}"
_NO_LIMIT = "No data: no container, or no limit"
_NOT_IDLE = 'mode!="idle"'


def container() -> list[Line]:
    return [
        [
            graph(
                "Container CPU",
                "Cores used, against the dashed quota. A line named agent is the agent's own container, "
                "which in a sidecar is not the server's: set telemetry.host.process.",
                "suffix: cores",
                Query(total(rate(host.CGROUP_CPU), _EACH), _NAME),
                Query(most(gauge(host.CGROUP_CPU_LIMIT), _EACH), f"{_NAME}, quota"),
                dashed="/, quota$/",
            ),
            graph(
                "CPU quota periods throttled",
                "Above about a quarter, the quota delays tokenising and scheduling, and starves the GPU. "
                "Raise it.",
                "percentunit",
                Query(ratio(rate(host.CGROUP_THROTTLED_PERIODS), rate(host.CGROUP_PERIODS), _EACH), _NAME),
                lines_at=limit(0.25),
                absent=_NO_LIMIT,
            ),
        ],
        [
            graph(
                "Container memory taken",
                "Of the limit, leaving out file cache. A steady climb is a leak, and ends in an OOM kill.",
                "percentunit",
                Query(most(gauge(host.CGROUP_MEMORY_PRESSURE), _EACH), _NAME),
                lines_at=limit(MachinePolicy().container_memory_share),
                absent=_NO_LIMIT,
            ),
            graph(
                "OOM kills",
                "Processes that the kernel killed for memory. A container that dies whole takes this count "
                "with it, so check its restarts too.",
                "short",
                Query(total(events(host.CGROUP_OOM_KILLS), _EACH), _NAME),
                style="events",
            ),
        ],
    ]


def machine() -> Line:
    return [
        graph(
            "Host CPU",
            "The whole machine. Busy while the container is not means a neighbour; steal, an oversold VM.",
            "percentunit",
            Query(
                f"{total(rate(host.CPU_SECONDS, _NOT_IDLE), 'instance, mode')} / on (instance) group_left () "
                f"({total(rate(host.CPU_SECONDS), 'instance')} > 0)",
                "{{mode}} on {{instance}}",
            ),
        ).axis_soft_max(1),
        graph(
            "Host memory used",
            "The whole machine. Near 100%, the kernel evicts a model's mapped weights, and then kills.",
            "percentunit",
            Query(ratio(gauge(host.MEMORY_USED), gauge(host.MEMORY_TOTAL), "instance"), "{{instance}}"),
        ).axis_soft_max(1),
        graph(
            "Time stalled",
            "The share of time that some task waited for each resource (PSI). The highest names the "
            "shortage.",
            "percentunit",
            Query(
                total(rate(host.STALL_SECONDS, 'kind="some"'), "instance, resource"),
                "{{resource}} on {{instance}}",
            ),
            absent="No data: the kernel has no PSI",
        ),
    ]
