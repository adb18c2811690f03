"""The whole agent and mtail tail the same million lines."""

from pathlib import Path

from benchmarks.harness import measure_agent, measure_mtail, write_plain_log

REQUESTS = 1_000_000
TARGET = 3

CONFIG = """
objectives:
  - {name: availability, kind: availability, target: 99.9%}
  - {name: latency, kind: latency, target: 95%, limits: {latency: 3s}}
  - {name: goodput, kind: goodput, target: 99%, group_by: [model], limits: {ttft: 800ms, tpot: 50ms}}
"""


def run(folder: Path) -> bool:
    data = folder / "requests.jsonl"
    write_plain_log(data, REQUESTS)
    mtail = measure_mtail(folder, data, REQUESTS)
    agent = measure_agent(folder / "agent", data, REQUESTS, CONFIG)
    print(mtail.row("mtail", mtail))
    print(agent.row("inferslo, 3 objectives", mtail))
    print(f"Both counted {REQUESTS:,}. The target is {TARGET}x.")
    return agent.per_cpu_second >= TARGET * mtail.per_cpu_second
