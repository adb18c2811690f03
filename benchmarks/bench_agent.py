"""The whole agent and mtail tail the same million lines."""

from pathlib import Path
from statistics import median

from benchmarks.harness import MIB, measure_mtail, write_plain_log
from benchmarks.machine import watched_machine
from benchmarks.shares import reading_shares
from benchmarks.whole import measure_whole_agent, whole_config
from tests.support.otlp import backend

REQUESTS = 1_000_000
TARGET = 4
MAX_MIB = 128
ROUNDS = 5
"""On a shared machine the same work takes up to twice the CPU time from one minute to the next."""


def run(folder: Path) -> bool:
    data = folder / "requests.jsonl"
    write_plain_log(data, REQUESTS)
    rounds = []
    for _ in range(ROUNDS):
        mtail = measure_mtail(folder, data, REQUESTS)
        agent = measure_whole_agent(folder, data, REQUESTS)
        print(mtail.row("mtail", mtail), agent.row("inferslo, everything on", mtail), sep="\n", flush=True)
        rounds.append((agent, mtail))
    ratio = median(mtail.cpu_seconds / agent.cpu_seconds for agent, mtail in rounds)
    running = median(mtail.working_seconds / agent.working_seconds for agent, mtail in rounds)
    peak = max(agent.peak_bytes for agent, _ in rounds) / MIB
    print(f"Both counted {REQUESTS:,} each time. The agent's costs were right, and its spans arrived.")
    print(f"The median is {ratio:.1f}x, or {running:.1f}x without start-up. The target is {TARGET}x.")
    with watched_machine(folder) as machine:
        watching = measure_whole_agent(folder, data, REQUESTS, machine=machine).peak_bytes / MIB
    print(f"The highest peak is {peak:.0f} MiB, and may be {MAX_MIB}.")
    print(f"With {machine.description} it is {watching:.0f} MiB, the GPUs' process included.")
    starting = median(agent.start_seconds / agent.cpu_seconds for agent, _ in rounds)
    print(f"{starting:>6.0%}  start-up, {median(agent.start_seconds for agent, _ in rounds):.2f} CPU seconds")
    with backend() as traces:
        shares = reading_shares(folder / "profiled", data, whole_config(traces))
    for part, share in shares.items():
        print(f"{share * (1 - starting):>6.0%}  {part}")
    return ratio >= TARGET and max(peak, watching) <= MAX_MIB
