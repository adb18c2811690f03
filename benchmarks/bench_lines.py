"""What ten times the lines cost the whole agent, and `report`."""

from functools import partial
from pathlib import Path

from benchmarks.growth import grows_well, say_targets
from benchmarks.harness import write_plain_log
from benchmarks.whole import measure_report, measure_whole_agent

SIZES = (200_000, 2_000_000)
SECONDS = 20_000
"""Both logs cover this. The diagnosis sample grows, by up to 10 MiB, until it covers 75 minutes."""


def run(folder: Path) -> bool:
    logs = {folder / f"{requests}.jsonl": requests for requests in SIZES}
    for log, requests in logs.items():
        write_plain_log(log, requests, per_second=requests / SECONDS)
    print(f"From {SIZES[0]:,} lines to {SIZES[1]:,}:")
    met = [
        grows_well(name, *(partial(measure, folder, *log) for log in logs.items()))
        for name, measure in (("run", measure_whole_agent), ("report", measure_report))
    ]
    say_targets()
    return all(met)
