"""A report's telemetry in words: one line for each GPU, container and server."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from inferslo.reports.telemetry import Container, Gpu, Host, Level, Server, Telemetry
from inferslo.units import format_count, format_share

_OWNERS = {"server": "Server's container", "agent": "Agent's container"}


class Line(NamedTuple):
    subject: str
    figures: str
    warnings: str


def telemetry_lines(telemetry: Telemetry) -> Iterator[Line]:
    yield from map(_gpu, telemetry.gpus)
    if telemetry.host:
        yield _host(telemetry.host)
    yield from map(_container, telemetry.containers)
    yield from map(_server, telemetry.servers)


def _gpu(gpu: Gpu) -> Line:
    figures = [
        gpu.name,
        _level("busy", gpu.utilization_ratio, _percent),
        _memory("memory", gpu.memory_used_bytes, gpu.memory_total_bytes),
        *(_level(f"MIG {mig} memory", one, _percent) for mig, one in gpu.mig_memory_pressure_ratio.items()),
        _level("power", gpu.power_watts, "{:,.0f}".format, " W"),
        _level("temperature", gpu.temperature_celsius, "{:.0f}".format, " °C"),
    ]
    warnings = [
        "was lost" if gpu.was_lost else None,
        *(f"XID {xid} {format_count(count, 'time')}" for xid, count in gpu.xid_errors.items() if count),
        _some(gpu.uncorrected_ecc_errors, "uncorrected ECC error"),
        f"throttled {_percent(gpu.throttled_ratio)} of the time" if gpu.throttled_ratio else None,
    ]
    return _line(f"GPU {gpu.index}" if gpu.index else gpu.uuid, figures, warnings)


def _host(host: Host) -> Line:
    figures = [
        _level("CPU", host.cpu_utilization_ratio, _percent),
        _memory("memory", host.memory_used_bytes, host.memory_total_bytes),
        _memory("serving process", host.process_resident_memory_bytes, None),
    ]
    return _line("Host", figures, [])


def _container(container: Container) -> Line:
    throttled = container.cpu_throttled_ratio
    warnings = [
        _some(container.oom_kills, "OOM kill"),
        f"CPU throttled in {_percent(throttled)} of periods" if throttled else None,
    ]
    memory = _memory("memory", container.memory_working_set_bytes, container.memory_limit_bytes)
    return _line(_OWNERS[container.cgroup], [memory], warnings)


def _server(server: Server) -> Line:
    figures = [
        server.model,
        _level("queue", server.queue_depth, _amount),
        _level("running", server.running_requests, _amount),
        _level("KV cache", server.kv_cache_usage_ratio, _percent),
    ]
    return _line(server.server, figures, [_some(server.preemptions, "preemption")])


def _line(subject: str, figures: list[str | None], warnings: list[str | None]) -> Line:
    return Line(subject, ", ".join(filter(None, figures)), ", ".join(filter(None, warnings)))


def _level(name: str, level: Level | None, spell: Callable[[float], str], unit: str = "") -> str | None:
    return f"{name} {spell(level.mean)} ({spell(level.max)}){unit}" if level else None


def _memory(name: str, used: Level | None, total: float | None) -> str | None:
    return _level(name, used, _gibibytes, f" of {_gibibytes(total)} GiB" if total else " GiB")


def _some(count: int | None, noun: str) -> str | None:
    return format_count(count, noun) if count else None


def _percent(share: float) -> str:
    return format_share(round(share, 4), 0)


def _amount(value: float) -> str:
    return f"{value:,.1f}".removesuffix(".0")


def _gibibytes(size: float) -> str:
    return f"{size / 2**30:,.{1 if size >= 2**30 else 2}f}"
