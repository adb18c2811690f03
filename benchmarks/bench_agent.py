"""The whole agent and mtail tail the same million lines."""

from pathlib import Path
from statistics import median

from benchmarks.harness import measure_agent, measure_mtail, write_plain_log

REQUESTS = 1_000_000
TARGET = 3
ROUNDS = 5
"""On a shared machine the same work takes up to twice the CPU time from one minute to the next."""

CONFIG = """
objectives:
  - {name: availability, kind: availability, target: 99.9%}
  - {name: latency, kind: latency, target: 95%, limits: {latency: 3s}}
  - {name: goodput, kind: goodput, target: 99%, group_by: [model], limits: {ttft: 800ms, tpot: 50ms}}
"""


def run(folder: Path) -> bool:
    data = folder / "requests.jsonl"
    write_plain_log(data, REQUESTS)
    rounds = []
    for number in range(ROUNDS):
        mtail = measure_mtail(folder, data, REQUESTS)
        agent = measure_agent(folder / f"agent{number}", data, REQUESTS, CONFIG)
        print(mtail.row("mtail", mtail), agent.row("inferslo, 3 objectives", mtail), sep="\n", flush=True)
        rounds.append(agent.per_cpu_second / mtail.per_cpu_second)
    print(
        f"Both counted {REQUESTS:,} each time. The median is {median(rounds):.1f}x, and the target {TARGET}x."
    )
    return median(rounds) >= TARGET
