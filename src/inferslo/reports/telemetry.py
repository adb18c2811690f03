"""A report's `telemetry` section. The field names are the JSON keys, and None is unknown."""

from collections.abc import Mapping

from msgspec import Struct

from inferslo.catalogue import Spec, gpu, host, servers
from inferslo.ledger.sample_cells import Key, Summary
from inferslo.records import Labels


class Level(Struct):
    mean: float
    max: float
    last: float


class Gpu(Struct, kw_only=True):
    uuid: str
    index: str | None
    name: str | None
    utilization_ratio: Level | None
    memory_used_bytes: Level | None
    memory_total_bytes: float | None
    memory_pressure_ratio: Level | None
    mig_memory_pressure_ratio: dict[str, Level | None]
    """By instance."""
    temperature_celsius: Level | None
    power_watts: Level | None
    energy_joules: float | None
    throttled_ratio: float | None
    """The share of readings at which power or heat held the clocks down."""
    uncorrected_ecc_errors: int | None
    xid_errors: dict[str, int | None]
    """By code."""
    was_lost: bool | None


class Host(Struct, kw_only=True):
    cpu_utilization_ratio: Level | None
    memory_used_bytes: Level | None
    memory_total_bytes: float | None
    process_resident_memory_bytes: Level | None


class Container(Struct, kw_only=True):
    cgroup: str
    """Whose it is: `server` or `agent`."""
    memory_working_set_bytes: Level | None
    memory_limit_bytes: float | None
    cpu_throttled_ratio: float | None
    """The share of quota periods in which it ran out."""
    oom_kills: int | None


class Server(Struct, kw_only=True):
    server: str
    model: str | None
    queue_depth: Level | None
    running_requests: Level | None
    kv_cache_usage_ratio: Level | None
    preemptions: int | None


class Telemetry(Struct, kw_only=True):
    gpus: list[Gpu]
    host: Host | None
    containers: list[Container]
    servers: list[Server]


def telemetry_of(summaries: Mapping[Key, Summary]) -> Telemetry | None:
    if not summaries:
        return None
    found = _Found(summaries)
    gpus = {labels[:1]: dict(labels) for labels in found.series(gpu.INFO)}
    machine = Host(
        cpu_utilization_ratio=found.level(host.CPU_UTILIZATION),
        memory_used_bytes=found.level(host.MEMORY_USED),
        memory_total_bytes=found.last(host.MEMORY_TOTAL),
        process_resident_memory_bytes=found.level(host.PROCESS_MEMORY),
    )
    scraped = found.series(servers.QUEUE_DEPTH, servers.RUNNING, servers.KV_CACHE, servers.PREEMPTIONS)
    return Telemetry(
        gpus=sorted(
            (_gpu(found, own, info) for own, info in gpus.items()), key=lambda one: (one.index or "").zfill(4)
        ),
        host=machine if machine.memory_used_bytes else None,
        containers=[_container(found, own) for own in found.series(host.CGROUP_WORKING_SET, host.CGROUP_CPU)],
        servers=[_server(found, own) for own in scraped],
    )


class _Found:
    def __init__(self, summaries: Mapping[Key, Summary]) -> None:
        self._by_name: dict[str, dict[Labels, Summary]] = {}
        for (name, labels), summary in summaries.items():
            self._by_name.setdefault(name, {})[labels] = summary

    def series(self, *specs: Spec, under: Labels = ()) -> list[Labels]:
        every = dict.fromkeys(labels for spec in specs for labels in self._by_name.get(spec.name, ()))
        return [labels for labels in every if labels[: len(under)] == under]

    def level(self, spec: Spec, labels: Labels = ()) -> Level | None:
        one = self._by_name.get(spec.name, {}).get(labels)
        return None if one is None else Level(*map(_rounded, (min(one.mean, one.max), one.max, one.last)))

    def last(self, spec: Spec, labels: Labels = ()) -> float | None:
        level = self.level(spec, labels)
        return level.last if level else None

    def increase(self, spec: Spec, labels: Labels) -> float | None:
        one = self._by_name.get(spec.name, {}).get(labels)
        return None if one is None else _rounded(one.sum)

    def count(self, spec: Spec, labels: Labels) -> int | None:
        increase = self.increase(spec, labels)
        return None if increase is None else round(increase)


def _rounded(value: float) -> float:
    """Drop the digits that only come from storing a decimal as a binary fraction."""
    return round(value) if abs(value) >= 1e6 else float(f"{value:.6g}")


def _gpu(found: _Found, own: Labels, info: Mapping[str, str]) -> Gpu:
    throttled, lost = found.level(gpu.THROTTLED, own), found.level(gpu.LOST, own)
    migs = found.series(gpu.MIG_MEMORY_PRESSURE, under=own)
    return Gpu(
        uuid=info["uuid"],
        index=info["index"] or None,
        name=info["name"]
        or next(filter(None, (dict(s)["name"] for s in found.series(gpu.INFO, under=own))), None),
        utilization_ratio=found.level(gpu.UTILIZATION, own),
        memory_used_bytes=found.level(gpu.MEMORY_USED, own),
        memory_total_bytes=found.last(gpu.MEMORY_TOTAL, own),
        memory_pressure_ratio=found.level(gpu.MEMORY_PRESSURE, own),
        mig_memory_pressure_ratio={mig[1][1]: found.level(gpu.MIG_MEMORY_PRESSURE, mig) for mig in migs},
        temperature_celsius=found.level(gpu.TEMPERATURE, own),
        power_watts=found.level(gpu.POWER, own),
        energy_joules=found.increase(gpu.ENERGY, own),
        throttled_ratio=throttled.mean if throttled else None,
        uncorrected_ecc_errors=found.count(gpu.ECC_ERRORS, (*own, ("kind", "uncorrected"))),
        xid_errors={xid[1][1]: found.count(gpu.XIDS, xid) for xid in found.series(gpu.XIDS, under=own)},
        was_lost=lost.max > 0 if lost else None,
    )


def _container(found: _Found, own: Labels) -> Container:
    periods = found.increase(host.CGROUP_PERIODS, own)
    throttled = found.increase(host.CGROUP_THROTTLED_PERIODS, own)
    return Container(
        cgroup=own[0][1],
        memory_working_set_bytes=found.level(host.CGROUP_WORKING_SET, own),
        memory_limit_bytes=found.last(host.CGROUP_MEMORY_LIMIT, own),
        cpu_throttled_ratio=_rounded(throttled / periods) if periods and throttled is not None else None,
        oom_kills=found.count(host.CGROUP_OOM_KILLS, own),
    )


def _server(found: _Found, own: Labels) -> Server:
    labels = dict(own)
    return Server(
        server=labels["server"],
        model=labels.get("model") or None,
        queue_depth=found.level(servers.QUEUE_DEPTH, own),
        running_requests=found.level(servers.RUNNING, own),
        kv_cache_usage_ratio=found.level(servers.KV_CACHE, own),
        preemptions=found.count(servers.PREEMPTIONS, own),
    )
