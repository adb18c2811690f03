"""The whole agent and mtail tail the same million lines."""

from pathlib import Path
from statistics import median

from benchmarks.harness import MIB, measure_mtail, print_header, print_row, write_plain_log
from benchmarks.machine import watched_machine
from benchmarks.whole import measure_whole_agent

REQUESTS = 1_000_000
TARGET = 4
MAX_MIB = 128
ROUNDS = 3
"""On a shared machine the same work takes up to twice the CPU time from one minute to the next."""


def run(folder: Path) -> bool:
    data = folder / "requests.jsonl"
    write_plain_log(data, REQUESTS)
    rounds = [
        (measure_mtail(folder, data, REQUESTS), measure_whole_agent(folder, data, REQUESTS, diagnose=False))
        for _ in range(ROUNDS)
    ]
    mtails, agents = zip(*rounds, strict=True)
    ratio = median(mtail.cpu_seconds / agent.cpu_seconds for mtail, agent in rounds)
    running = median(mtail.working_seconds / agent.working_seconds for mtail, agent in rounds)
    with watched_machine(folder) as machine:
        watching = measure_whole_agent(folder, data, REQUESTS, machine=machine).peak_bytes
    print_header(f"Median of {ROUNDS} rounds", "mtail", "inferslo", "Target")
    speeds = (median(cost.per_cpu_second for cost in costs) for costs in (mtails, agents))
    print_row("Lines per CPU second", *(f"{speed:,.0f}" for speed in speeds), "")
    print_row("Times mtail", "", f"{ratio:.1f}", TARGET)
    print_row("Times mtail, without start-up", "", f"{running:.1f}", "")
    print_row("Start-up, in CPU seconds", "", f"{median(agent.start_seconds for agent in agents):.2f}", "")
    peaks = [max(cost.peak_bytes for cost in costs) for costs in (mtails, agents)]
    print_row("Peak memory, in MiB", *(f"{peak / MIB:.0f}" for peak in peaks), MAX_MIB)
    print_row("The same with telemetry, after a diagnosis", "", f"{watching / MIB:.0f}", MAX_MIB)
    return ratio >= TARGET and max(peaks[1], watching) <= MAX_MIB * MIB
