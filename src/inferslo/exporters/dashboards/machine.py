"""GPU and host: whether the machine is the cause."""

from inferslo.catalogue import Spec, gpu, host, telemetry
from inferslo.exporters.dashboards import host as host_panels
from inferslo.exporters.dashboards.alerts import firing, service_verdict
from inferslo.exporters.dashboards.frame import Board, Line
from inferslo.exporters.dashboards.panels import (
    UNKNOWN,
    Query,
    State,
    graph,
    limit,
    number,
    rising,
    verdict,
)
from inferslo.exporters.dashboards.queries import aggregate, events, gauge, most, series
from inferslo.exporters.promql import relabel
from inferslo.slo.machine import MachinePolicy

_POLICY = MachinePolicy()
_GPU = "GPU {{index}} on {{instance}}"
_GPU_SOURCES = 'source=~"nvml|dcgm"'
_UNHEALTHY_REASONS = 'reason=~".*_thermal|hardware_slowdown|power_brake"'
_NO_GPU = "No GPU reported"


def board() -> Board:
    return Board(
        "gpu-host",
        "GPU and host",
        "Whether a GPU, the container's limits or the machine is the cause.",
        [_headline()],
        {
            "Is a GPU full or failing?": [_gpu_load(), _gpu_errors()],
            "Is a GPU held back?": _gpu_throttling(),
            "Is the container at its limits?": host_panels.container(),
            "Is the machine busy?": [host_panels.machine()],
        },
    )


def _per_gpu(expression: str, words: str = "", by: str = "") -> Query:
    """Name each GPU by its index. Nothing is summed across agents, since several may see the same GPU."""
    index = aggregate("group", series(gpu.INFO), "job, instance, uuid, index")
    indexed = f"({expression}) * on (job, instance, uuid) group_left (index) {index}"
    return Query(most(indexed, f"instance, index, {by}" if by else "instance, index"), _GPU + words)


def _headline() -> Line:
    def worst(spec: Spec) -> Query:
        return Query(most(gauge(spec)))

    return [
        service_verdict(),
        verdict(
            "GPUs",
            "The worst state of any GPU. For a fault, take the replica out of the load balancer. The power "
            "cap is usual under full load.",
            [
                State("Fault", "red", f"""{firing('kind="gpu_fault"')} or {gauge(gpu.LOST)} == 1"""),
                State("Not answering", "orange", f"{gauge(gpu.UP)} == 0"),
                State("Unreadable", UNKNOWN, f"{gauge(telemetry.UP, _GPU_SOURCES)} == 0"),
                State("Throttled", "orange", f"{gauge(gpu.THROTTLE_REASON, _UNHEALTHY_REASONS)} == 1"),
                State("At power cap", "blue", f"{gauge(gpu.THROTTLED)} == 1"),
                State("Working", "green", gauge(gpu.UP)),
            ],
            absent=_NO_GPU,
        ),
        number(
            "Busiest GPU",
            "The share of time that a kernel ran. High is normal under load; low with a queue is not.",
            "percentunit",
            worst(gpu.UTILIZATION),
        ).decimals(0),
        number(
            "Fullest GPU memory",
            "LLM servers take 85% to 95% at start-up, so only more than that is a warning.",
            "percentunit",
            Query(most(f"{gauge(gpu.MEMORY_PRESSURE)} or {gauge(gpu.MIG_MEMORY_PRESSURE)}")),
            rising(_POLICY.gpu_memory_share, 0.99),
        ).decimals(0),
        number(
            "Hottest GPU",
            "Most GPUs slow themselves down somewhere between 83 and 90 °C.",
            "celsius",
            worst(gpu.TEMPERATURE),
            rising(83, 90),
        ).decimals(0),
        number(
            "Fullest container",
            "Of its memory limit, leaving out file cache. At 100% the kernel kills the server.",
            "percentunit",
            worst(host.CGROUP_MEMORY_PRESSURE),
            rising(_POLICY.container_memory_share, 0.97),
        ).decimals(0),
    ]


def _gpu_load() -> Line:
    sliced = f'label_replace({gauge(gpu.MIG_MEMORY_PRESSURE)}, "mig", ", MIG $1", "mig_instance", "(.*)")'
    whole = f"({gauge(gpu.MEMORY_PRESSURE)} unless on (job, instance, uuid) {series(gpu.MIG_INFO)})"
    return [
        graph(
            "GPU utilisation",
            "Low while requests queue: the bottleneck is the CPU or a hung server. Memory bus near 100%: "
            "decoding is as fast as this GPU allows.",
            "percentunit",
            _per_gpu(gauge(gpu.UTILIZATION)),
            _per_gpu(gauge(gpu.MEMORY_BUSY), ", memory bus"),
            absent=_NO_GPU,
        ).axis_soft_max(1),
        graph(
            "GPU memory taken",
            "Flat is normal, as servers allocate at start-up. A climb to the dashed line comes before OOM "
            "failures.",
            "percentunit",
            _per_gpu(f"{whole} or {sliced}", "{{mig}}", "mig"),
            lines_at=limit(_POLICY.gpu_memory_share),
            absent=_NO_GPU,
        ),
    ]


def _gpu_errors() -> Line:
    watched = relabel(f"0 * ({gauge(gpu.UP)} == 1)", "xid", "none")
    xids = f"{events(gpu.XIDS)} or on (job, instance, uuid) {watched}"
    return [
        graph(
            "XID events",
            "Errors from the driver. The gpu_fault runbook says which codes mean the hardware and which a "
            "program.",
            "short",
            _per_gpu(xids, ", XID {{xid}}", "xid"),
            style="events",
            absent=_NO_GPU,
        ),
        graph(
            "ECC errors",
            "Corrected errors are harmless unless they keep coming. After an uncorrected one, drain and "
            "reset the GPU.",
            "short",
            _per_gpu(events(gpu.ECC_ERRORS), ", {{kind}}", "kind"),
            style="events",
            absent="No data: no GPU, or no ECC",
        ),
    ]


def _gpu_throttling() -> list[Line]:
    free = relabel(f"0 * {gauge(gpu.THROTTLED)}", "reason", "none")
    held = f"avg_over_time({series(gpu.THROTTLE_REASON)}[$__rate_interval])"
    ever = f"max_over_time({series(gpu.THROTTLE_REASON)}[$__range] @ end()) > 0"
    reasons = f"({held} and {ever} and on (job, instance, uuid) {gauge(gpu.THROTTLED)})"
    return [
        [
            graph(
                "Time throttled, by reason",
                "power_cap under full load is usual. A thermal reason or power_brake is a fault of cooling "
                "or supply: move the replica.",
                "percentunit",
                _per_gpu(f"{reasons} or on (job, instance, uuid) {free}", ", {{reason}}", "reason"),
                absent=_NO_GPU,
            ).axis_soft_max(1),
            graph(
                "SM clock",
                "Tokens slow down with it. A drop under load is throttling; a drop while idle only saves "
                "power.",
                "hertz",
                _per_gpu(gauge(gpu.CLOCK, 'clock="sm"')),
                calcs=("last", "min"),
                absent=_NO_GPU,
            ),
        ],
        [
            graph(
                "Temperature",
                "One GPU much hotter than others under the same load has a cooling fault.",
                "celsius",
                _per_gpu(gauge(gpu.TEMPERATURE)),
                absent=_NO_GPU,
            ),
            graph(
                "Power",
                "At its dashed limit a GPU lowers its clocks. Near idle while requests wait, it is getting "
                "no work.",
                "watt",
                _per_gpu(gauge(gpu.POWER)),
                _per_gpu(gauge(gpu.POWER_LIMIT), ", limit"),
                dashed="/, limit$/",
                absent=_NO_GPU,
            ),
        ],
    ]
