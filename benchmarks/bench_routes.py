"""The memory that 100,000 distinct routes take, in the whole agent and in `report`."""

from pathlib import Path

from benchmarks.harness import MIB, write_plain_log
from benchmarks.whole import OBJECTIVES, measure_report, measure_whole_agent

ROUTES = 100_000
REQUESTS = 200_000
MAX_MIB = 256

_BY_ROUTE = OBJECTIVES + "  - {name: each, kind: availability, target: 99%, group_by: [route]}\n"


def run(folder: Path) -> bool:
    data = folder / "requests.jsonl"
    write_plain_log(data, REQUESTS, ROUTES)
    costs = {
        "run": measure_whole_agent(folder, data, REQUESTS),
        "run, a budget for each route": measure_whole_agent(folder, data, REQUESTS, _BY_ROUTE),
        "report": measure_report(folder, data, REQUESTS),
        "report, a budget for each route": measure_report(folder, data, REQUESTS, _BY_ROUTE),
    }
    for name, cost in costs.items():
        print(f"{name:<34}{cost.cpu_seconds:>6.1f} CPU seconds{cost.peak_bytes / MIB:>6.0f} MiB", flush=True)
    print(f"Each counted all {REQUESTS:,} requests, and may take {MAX_MIB} MiB.")
    return max(cost.peak_bytes for cost in costs.values()) <= MAX_MIB * MIB
