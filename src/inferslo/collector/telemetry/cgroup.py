"""A container's limits and what it uses of them, from cgroup v1 or v2."""

import logging
from collections.abc import Callable
from pathlib import Path

from inferslo.catalogue import Spec
from inferslo.catalogue import host as names
from inferslo.collector.telemetry.cgroup_folders import Folders, folders_at, folders_of
from inferslo.collector.telemetry.source import NothingToReadError, TelemetryError
from inferslo.collector.telemetry.stalls import stalls, text_of
from inferslo.records import Sample
from inferslo.units import printable

Figures = dict[Spec, float | None]

_UNLIMITED = 2**62  # v1 writes "no limit" as nearly 2^63.
_MOUNT_HINT = (
    "mount the host's /sys/fs/cgroup read-only, and name the server's folder in telemetry.host.cgroup"
)
_SAME_USER_HINT = f"run the agent as the same user and group, or {_MOUNT_HINT}"

log = logging.getLogger(__name__)


class Cgroup:
    """Reads `folder`, or else the group of `server_pid`, or else the agent's own, and never falls back."""

    name = "cgroup"

    def __init__(
        self,
        interval_seconds: float,
        folder: str | None = None,
        server_pid: Callable[[float], int] | None = None,
        proc: Path = Path("/proc"),
    ) -> None:
        self.interval_seconds = interval_seconds
        self._folder = folder
        self._server_pid = server_pid
        self._proc = proc
        self._owner = "server" if folder or server_pid else "agent"
        self._process = ""
        self._folders: Folders | None = None
        self._told = False

    def read(self, now: float) -> list[Sample]:
        folders = self._locate(now)
        figures = _memory(folders) | _cpu(folders)
        own = (("cgroup", self._owner),)
        samples = [Sample(now, spec.name, own, value) for spec, value in figures.items() if value is not None]
        if not samples:
            self._folders = None
            raise self._unreadable()
        if self._owner == "agent" and figures.get(names.CGROUP_MEMORY_LIMIT) and not self._told:
            self._told = True
            log.info(
                "container figures are those of the agent's own cgroup, %s; if the server runs in another, "
                "set telemetry.host.process",
                printable(folders.path),
            )
        # Beside v1 controllers, the v2 group is often the root, whose stalls are the whole machine's.
        if folders.v2 and not folders.v1:
            samples += stalls(
                now, folders.v2, ".pressure", own, names.CGROUP_STALL, names.CGROUP_STALL_SECONDS
            )
        info = (*own, ("version", "1" if folders.v1 else "2"), ("path", folders.path))
        return [Sample(now, names.CGROUP_INFO.name, info, 1), *samples]

    def close(self) -> None:
        pass

    def _locate(self, now: float) -> Folders:
        if self._folder:
            self._folders = self._folders or folders_at(Path(self._folder))
        else:
            process = str(self._server_pid(now)) if self._server_pid else "self"
            if self._folders is None or process != self._process:
                self._process, self._folders = process, folders_of(process, self._proc)
        if self._folders is None:
            raise self._unreadable()
        return self._folders

    def _unreadable(self) -> TelemetryError:
        if self._folder:
            return TelemetryError(f"{self._folder} is not a cgroup's folder", _MOUNT_HINT)
        if self._server_pid:
            return TelemetryError("the serving process's cgroup cannot be seen from here", _SAME_USER_HINT)
        return NothingToReadError(
            "no container telemetry: no cgroup is mounted", "outside Linux that is normal"
        )


def _memory(folders: Folders) -> Figures:
    if own := folders.v1.get("memory"):
        limit_file, usage_file, events_file = "limit_in_bytes", "usage_in_bytes", "oom_control"
        prefix = "total_"
    elif own := folders.v2:
        limit_file, usage_file, events_file, prefix = "max", "current", "events", ""
    else:
        return {}
    folder, limit = _tightest(own, lambda level: _number(level / f"memory.{limit_file}"))
    figures: Figures = {names.CGROUP_OOM_KILLS: _table(own / f"memory.{events_file}").get("oom_kill")}
    if (usage := _number(folder / f"memory.{usage_file}")) is not None:
        stat = _table(folder / "memory.stat")
        # A v1 limit that was set above what is mounted here shows only in this line.
        if limit is None and 0 < stat.get("hierarchical_memory_limit", 0) < _UNLIMITED:
            limit = stat["hierarchical_memory_limit"]
        working_set = max(usage - stat.get(f"{prefix}inactive_file", 0), 0)
        # Model files fill the cache right up to the limit, and the kernel drops them before it kills.
        held = max(working_set - stat.get(f"{prefix}active_file", 0), 0)
        figures[names.CGROUP_WORKING_SET] = working_set
        figures[names.CGROUP_MEMORY_PRESSURE] = held / limit if limit else None
    return figures | {names.CGROUP_MEMORY_LIMIT: limit}


def _cpu(folders: Folders) -> Figures:
    if own := folders.v1.get("cpu"):
        folder, limit = _tightest(own, lambda level: _cores(level, "cpu.cfs_quota_us", "cpu.cfs_period_us"))
        stat, accounts = _table(folder / "cpu.stat"), folders.v1.get("cpuacct")
        used = _number(accounts / "cpuacct.usage") if accounts else None
        throttled, per_second = stat.get("throttled_time"), 1e9
    elif own := folders.v2:
        folder, limit = _tightest(own, lambda level: _cores(level, "cpu.max"))
        stat, used = _table(folder / "cpu.stat"), _table(own / "cpu.stat").get("usage_usec")
        throttled, per_second = stat.get("throttled_usec"), 1e6
    else:
        return {}
    return {
        names.CGROUP_CPU_LIMIT: limit,
        names.CGROUP_CPU: None if used is None else used / per_second,
        names.CGROUP_PERIODS: stat.get("nr_periods"),
        names.CGROUP_THROTTLED_PERIODS: stat.get("nr_throttled"),
        names.CGROUP_THROTTLED: None if throttled is None else throttled / per_second,
    }


def _tightest(folder: Path, limit_of: Callable[[Path], float | None]) -> tuple[Path, float | None]:
    """Return the group whose limit binds, which may be a parent: a pod, or a systemd slice."""
    tightest, least = folder, limit_of(folder)
    for parent in folder.parents:
        if not (parent / "cgroup.procs").exists():
            break
        if (limit := limit_of(parent)) is not None and (least is None or limit < least):
            tightest, least = parent, limit
    return tightest, least


def _cores(folder: Path, *files: str) -> float | None:
    words = " ".join(text_of(folder / name) for name in files).split()
    limited = len(words) == 2 and all(word.isdecimal() and int(word) for word in words)
    return int(words[0]) / int(words[1]) if limited else None


def _number(path: Path) -> float | None:
    text = text_of(path).strip()
    return int(text) if text.isdecimal() and int(text) < _UNLIMITED else None


def _table(path: Path) -> dict[str, float]:
    pairs = (line.partition(" ") for line in text_of(path).splitlines())
    return {name: int(value) for name, _, value in pairs if value.isdecimal()}
