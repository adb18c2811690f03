"""Has the agent or mtail tail a growing log, checks its count, and measures what that cost."""

import os
import random
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import httpx
import psutil

from inferslo.units import rfc3339
from tests.support.agent import RunningAgent, Scraped, running_agent
from tests.support.needs import debian_program
from tests.support.processes import eventually, free_port, running

MIB = 2**20

MODELS = ("llama-8b", "qwen-7b", "phi-4", "gemma")

# The peak that wait4 gives starts from that of the parent, so the command says its own.
_TELLING_ITS_PEAK = """
import atexit, runpy, sys
atexit.register(lambda: print(open("/proc/self/status").read(), file=sys.stderr))
runpy.run_module("inferslo", run_name="__main__")
"""


@dataclass(frozen=True)
class Cost:
    requests: int
    cpu_seconds: float
    """Start-up and child processes included."""
    peak_bytes: int
    start_seconds: float
    """The part of `cpu_seconds` that had gone before the first line was written."""

    @property
    def working_seconds(self) -> float:
        return self.cpu_seconds - self.start_seconds

    @property
    def per_cpu_second(self) -> float:
        return self.requests / self.cpu_seconds


def print_header(*names: str) -> None:
    """Start a Markdown table, which docs/performance.md takes as it is."""
    print_row(*names)
    print("|---" * len(names) + "|")


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def plain_lines(
    requests: int, routes: int = 5, start: float | None = None, per_second: float = 100
) -> Iterator[str]:
    """Yield the plain line for four models: by default up to now, with 0.05% failing."""
    chance, start = random.Random(1), start or time.time() - requests / per_second
    for index in range(requests):
        # Each route comes once in turn, so that none is left out, and then they come at random.
        route, model = index if index < routes else chance.randrange(routes), chance.choice(MODELS)
        tokens, wait = int(chance.lognormvariate(4.2, 0.6)) + 1, chance.expovariate(1 / 15)
        ttft = wait + chance.lognormvariate(5, 0.4)
        yield (
            f'{{"ts":"{rfc3339(start + index / per_second)}","request_id":"{chance.getrandbits(64):016x}",'
            f'"route":"/v1/task{route}","model":"{model}",'
            f'"input_tokens":{int(chance.lognormvariate(6.5, 0.8))},'
            f'"output_tokens":{tokens},"queue_wait_ms":{wait:.1f},"ttft_ms":{ttft:.1f},'
            f'"latency_ms":{ttft + tokens * chance.uniform(9, 14):.1f},'
            f'"status":"{"timeout" if chance.random() < 0.0005 else "ok"}"}}\n'
        )


def write_plain_log(path: Path, requests: int, routes: int = 5, per_second: float = 100) -> None:
    with path.open("w") as log:
        log.writelines(plain_lines(requests, routes, per_second=per_second))


def counted_in(page: str) -> float:
    """Return the requests on a page of metrics, sooner than by parsing all of it."""
    lines = (line for line in page.splitlines() if line.startswith("inferslo_requests_total{"))
    return sum(float(line.rpartition(" ")[2]) for line in lines)


def measure_agent(
    folder: Path,
    data: Path,
    requests: int,
    config: str = "",
    check: Callable[[RunningAgent], None] | None = None,
    env: dict[str, str] | None = None,
) -> Cost:
    """`config` is YAML without sources. `folder` must be new to the agent. `check` is not timed."""
    folder.mkdir(exist_ok=True)
    log, settings = folder / "tailed.log", folder / "inferslo.yaml"
    log.touch()
    settings.write_text(config or "service: inference")
    with running_agent(folder, log, "--config", settings, env=env) as agent:
        cost = _measure(
            agent.process.pid, data, log, requests, lambda: counted_in(agent.get("/metrics").text)
        )
        if check:
            check(agent)
        return replace(cost, peak_bytes=peak_bytes(agent.process.pid))


def measure_command(requests: int, *arguments: object) -> tuple[Cost, str]:
    """Run an `inferslo` command to its end, and return its output too."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = [sys.executable, "-c", _TELLING_ITS_PEAK, *map(str, arguments)]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(done.stderr)
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    return Cost(requests, seconds, _peak_in(done.stderr), 0.0), done.stdout


def measure_mtail(folder: Path, data: Path, requests: int, counter: str = "llm_requests_total") -> Cost:
    log, port = folder / "mtail-tailed.log", free_port()
    log.write_bytes(b"")
    url = f"http://127.0.0.1:{port}/metrics"
    command = [debian_program("mtail", "mtail"), "--address", "127.0.0.1", "--port", port, "--logtostderr"]
    command += [
        "--emit_prog_label=false",
        "--progs",
        Path(__file__).with_name("inference.mtail"),
        "--logs",
        log,
    ]
    with running(command, folder / "mtail.log", url, env={**os.environ, "GOMAXPROCS": "1"}) as mtail:
        time.sleep(1)  # mtail starts at a file's end, so it must have opened the file first.
        return _measure(
            mtail.pid,
            data,
            log,
            requests,
            lambda: Scraped(httpx.get(url, timeout=60).text).sum(counter),
        )


def mtail_lines_per_second(folder: Path, lines: int = 300_000) -> float:
    """Return how many plain lines mtail reads in a CPU second, without its start-up."""
    write_plain_log(data := folder / "for-mtail.jsonl", lines)
    return lines / measure_mtail(folder, data, lines).working_seconds


def cpu_seconds(pid: int) -> float:
    """Return the CPU time of a process and all its children so far."""
    return sum(sum(process.cpu_times()[:4]) for process in _family(pid))


def peak_bytes(pid: int) -> int:
    """Return the sum of the peak resident sizes of a process and its children. Linux only."""
    statuses = (Path(f"/proc/{process.pid}/status").read_text() for process in _family(pid))
    return sum(_peak_in(status) for status in statuses if "VmHWM:" in status)


def _peak_in(status: str) -> int:
    return int(status.split("VmHWM:")[1].split()[0]) * 1024


def _family(pid: int) -> list[psutil.Process]:
    return [process := psutil.Process(pid), *process.children(recursive=True)]


def _measure(pid: int, data: Path, log: Path, requests: int, counted: Callable[[], float | None]) -> Cost:
    counted()  # The first scrape is part of starting up.
    start_seconds = cpu_seconds(pid)
    with data.open("rb") as source, log.open("ab") as target:
        shutil.copyfileobj(source, target)

    def finished() -> bool:
        # A scrape costs CPU too, so ask only once the work has died down.
        before = cpu_seconds(pid)
        time.sleep(0.5)
        return cpu_seconds(pid) - before < 0.05 and (counted() or 0) >= requests

    eventually(finished, f"{requests:,} requests to be counted", seconds=900)
    cost = Cost(requests, cpu_seconds(pid), peak_bytes(pid), start_seconds)
    if (count := counted()) != requests:
        raise SystemExit(f"counted {count:,.0f} requests in a log of {requests:,}")
    log.unlink()
    return cost
