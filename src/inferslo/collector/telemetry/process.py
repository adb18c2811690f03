"""The serving process and its children."""

import threading
from contextlib import suppress
from pathlib import Path, PurePath

import psutil

from inferslo.catalogue import host as names
from inferslo.collector.telemetry.source import TelemetryError
from inferslo.collector.telemetry.stalls import text_of
from inferslo.records import Sample
from inferslo.units import MINUTE

_SHARED_NAMESPACE_HINT = "a sidecar sees the server only with shareProcessNamespace, or Docker's --pid"
# Finding the server, or its children, reads every process of the machine.
_SEARCH_SECONDS = 30
_RELIST_SECONDS = MINUTE


class ServingProcess:
    name = "process"

    def __init__(self, interval_seconds: float, program: str | None, pid_file: str | None) -> None:
        self.interval_seconds = interval_seconds
        self._program = program
        self._pid_file = pid_file
        self._lock = threading.Lock()
        self._found: psutil.Process | None = None
        self._family: list[psutil.Process] = []
        self._listed_at = self._missed_at = -float("inf")
        self._cpu_by_process: dict[psutil.Process, float] = {}
        self._cpu_seconds = 0.0

    def find(self, now: float) -> psutil.Process:
        """Return the server, looking again if it has been restarted. Any thread may ask."""
        with self._lock:
            if self._found is None or not _alive(self._found):
                self._found = self._from_pid_file(self._pid_file) if self._pid_file else self._by_name(now)
            return self._found

    def read(self, now: float) -> list[Sample]:
        server = self.find(now)
        cpu, memory, threads = {}, 0, 0
        try:
            if self._family[:1] != [server] or abs(now - self._listed_at) >= _RELIST_SECONDS:
                children = (child for child in server.children(recursive=True) if child != psutil.Process())
                self._family, self._listed_at = [server, *children], now
            started_at = server.create_time()
        except psutil.Error:
            raise TelemetryError("the serving process is gone or hidden", _SHARED_NAMESPACE_HINT) from None
        for process in filter(psutil.Process.is_running, self._family):
            with suppress(psutil.Error), process.oneshot():
                cpu[process] = sum(process.cpu_times()[:2])
                memory += process.memory_info().rss
                threads += process.num_threads()
        # Added up here, so that the counter does not fall when a worker ends.
        self._cpu_seconds += sum(max(n - self._cpu_by_process.get(p, 0), 0) for p, n in cpu.items())
        self._cpu_by_process = cpu
        figures = {
            names.PROCESS_CPU: self._cpu_seconds,
            names.PROCESS_MEMORY: memory,
            names.PROCESS_THREADS: threads,
            names.PROCESS_STARTED: started_at,
        }
        return [Sample(now, spec.name, (), value) for spec, value in figures.items()]

    def close(self) -> None:
        pass

    def _from_pid_file(self, path: str) -> psutil.Process:
        with suppress(psutil.Error, ValueError, IndexError, OverflowError):
            if _alive(process := psutil.Process(int(text_of(Path(path)).lstrip("\ufeff").split()[0]))):
                return process
        raise TelemetryError(
            f"{path} does not name a running process", f"check the file; {_SHARED_NAMESPACE_HINT}"
        )

    def _by_name(self, now: float) -> psutil.Process:
        """Of several, take the oldest: workers are started by their server."""
        matches = []
        due = abs(now - self._missed_at) >= _SEARCH_SECONDS
        for pid in psutil.pids() if due else ():
            with suppress(psutil.Error):
                process = psutil.Process(pid)
                if self._program in _programs(process) and _alive(process) and process != psutil.Process():
                    matches.append((process.create_time(), pid, process))
        if not matches:
            self._missed_at = now if due else self._missed_at
            raise TelemetryError(
                f"no process is named {self._program}", f"check the name; {_SHARED_NAMESPACE_HINT}"
            )
        return min(matches)[2]


def _alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _programs(process: psutil.Process) -> set[str]:
    """Return a process's names. Its arguments are left out, or `tail vllm.log` would match vLLM."""
    first, *rest = process.cmdline() or [""]
    found = {process.name(), first, PurePath(first).name}
    if PurePath(first).name.lower().startswith("python"):
        target = next((word for word in rest if not word.startswith("-")), "")
        found |= {target, PurePath(target).name, PurePath(target).name.partition(".")[0]}
    return found
