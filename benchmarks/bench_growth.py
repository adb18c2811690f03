"""What ten times the lines, or 100,000 distinct routes, cost the whole agent and `report`."""

from functools import partial
from pathlib import Path

from benchmarks.harness import MIB, write_plain_log
from benchmarks.scaling import print_targets, scales_linearly
from benchmarks.whole import OBJECTIVES, measure_report, measure_whole_agent

SIZES = (200_000, 2_000_000)
SECONDS = 20_000
"""Both logs cover this. The diagnosis sample grows, by up to 10 MiB, until it covers 75 minutes."""
ROUTES = 100_000
MAX_MIB_WITH_ROUTES = 256

_COMMANDS = {"run": measure_whole_agent, "report": measure_report}
_BY_ROUTE = OBJECTIVES + "  - {name: each, kind: availability, target: 99%, group_by: [route]}\n"


def run(folder: Path) -> bool:
    logs = {folder / f"{requests}.jsonl": requests for requests in SIZES}
    for log, requests in logs.items():
        write_plain_log(log, requests, per_second=requests / SECONDS)
    print(f"From {SIZES[0]:,} lines to {SIZES[1]:,}:")
    met = [
        scales_linearly(name, *(partial(measure, folder, *log) for log in logs.items()))
        for name, measure in _COMMANDS.items()
    ]
    print_targets()
    write_plain_log(data := folder / "routes.jsonl", SIZES[0], ROUTES)
    print(f"With {ROUTES:,} routes and a budget for each, in at most {MAX_MIB_WITH_ROUTES} MiB:")
    for name, measure in _COMMANDS.items():
        peak = measure(folder, data, SIZES[0], _BY_ROUTE).peak_bytes / MIB
        print(f"{name:<22}{peak:>5.0f} MiB", flush=True)
        met.append(peak <= MAX_MIB_WITH_ROUTES)
    return all(met)
