"""The whole agent with telemetry, idle and at 100 requests a second, and how soon it shows a line."""

import random
import threading
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from benchmarks.harness import (
    MIB,
    counted_in,
    cpu_seconds,
    peak_bytes,
    plain_lines,
    print_header,
    print_row,
    write_plain_log,
)
from benchmarks.machine import SCRAPE_SECONDS, Machine, check_sources, wait_for_sources, watched_machine
from benchmarks.whole import check_worked, whole_config
from tests.support.agent import RunningAgent, running_agent
from tests.support.otlp import Backend, backend
from tests.support.processes import eventually

SECONDS = 30
PER_SECOND = 100
MAX_SHARE = {"idle": 0.01, "busy": 0.03}
MAX_DELAY_SECONDS = 1
EARLIER = 100_000
"""The busy agent has read these already, so its windows and its diagnosis sample are full."""

_TRIES = 10


def run(folder: Path) -> bool:
    with watched_machine(folder) as machine, backend() as traces, ExitStack() as stack:
        agents = {name: _start(stack, folder / name, machine, traces) for name in MAX_SHARE}
        log = folder / "busy/requests.log"
        write_plain_log(log, EARLIER)
        eventually(lambda: _counted(agents["busy"]) == EARLIER, "the earlier requests")
        writer = threading.Thread(target=_write_steadily, args=[log, SCRAPE_SECONDS + SECONDS])
        writer.start()
        time.sleep(SCRAPE_SECONDS)  # The spans of the earlier requests go out.
        shares = _shares(agents)
        writer.join()
        total = EARLIER + (SCRAPE_SECONDS + SECONDS) * PER_SECOND
        eventually(lambda: _counted(agents["busy"]) == total, f"{total:,} requests to be counted")
        check_worked(agents["busy"].metrics(), traces)
        print_header(f"Over {SECONDS} s", "Measured", "Target", "Peak MiB")
        for name, agent in agents.items():
            check_sources(agent.metrics())
            peak = f"{peak_bytes(agent.process.pid) / MIB:.0f}"
            print_row(f"Share of a core, {name}", f"{shares[name]:.2%}", f"{MAX_SHARE[name]:.0%}", peak)
        delays = [_delay(agents["idle"], folder / "idle/requests.log") for _ in range(_TRIES)]
    print_row("From a line to `/metrics`, median", f"{median(delays):.2f} s", "", "")
    print_row(f"The slowest of {_TRIES}", f"{max(delays):.2f} s", f"{MAX_DELAY_SECONDS} s", "")
    return all(shares[name] < most for name, most in MAX_SHARE.items()) and max(delays) <= MAX_DELAY_SECONDS


def _start(stack: ExitStack, home: Path, machine: Machine, traces: Backend) -> RunningAgent:
    home.mkdir()
    (config := home / "inferslo.yaml").write_text(whole_config(traces) + machine.config)
    (log := home / "requests.log").touch()
    agent = stack.enter_context(running_agent(home, log, "--config", config, env=machine.environment))
    wait_for_sources(agent)
    return agent


def _counted(agent: RunningAgent) -> float:
    return counted_in(agent.get("/metrics").text)


def _write_steadily(log: Path, seconds: int) -> None:
    started = time.time()
    with log.open("a", buffering=1) as writer:
        for number, line in enumerate(plain_lines(seconds * PER_SECOND, start=started)):
            time.sleep(max(0, started + number / PER_SECOND - time.time()))
            writer.write(line)


def _shares(agents: dict[str, RunningAgent]) -> dict[str, float]:
    before = {name: cpu_seconds(agent.process.pid) for name, agent in agents.items()}
    started = time.monotonic()
    for _ in range(SECONDS // SCRAPE_SECONDS):
        time.sleep(SCRAPE_SECONDS)
        for agent in agents.values():
            agent.get("/metrics")
    seconds = time.monotonic() - started
    return {name: (cpu_seconds(agent.process.pid) - before[name]) / seconds for name, agent in agents.items()}


def _delay(agent: RunningAgent, log: Path) -> float:
    before = _counted(agent)
    time.sleep(random.random())  # Or each line would come at the same point between two polls.
    with log.open("a") as writer:
        writer.writelines(plain_lines(2))  # After more than one, the agent lets lines gather.
    written = time.monotonic()
    while _counted(agent) == before and time.monotonic() - written < 10 * MAX_DELAY_SECONDS:
        time.sleep(0.01)
    return time.monotonic() - written
