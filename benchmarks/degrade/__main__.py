"""Runs both arms, prints the figures and draws the plot: `python -m benchmarks.degrade`."""

import argparse
import asyncio
import json
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

from benchmarks.degrade import figures, plot, running
from benchmarks.degrade.scenario import Scenario

parser = argparse.ArgumentParser(prog="python -m benchmarks.degrade")
parser.add_argument("--seed", type=int, default=1, help="decides the arrivals and their sizes")
parser.add_argument("--plot", type=Path, default=Path(__file__).parents[2] / "docs/degraded-mode.svg")
options = parser.parse_args()

folder = Path(tempfile.mkdtemp(prefix="inferslo-degrade-"))
print(f"This takes about 18 minutes. Logs and measurements are kept in {folder}", flush=True)
arms = []
with running.server(folder) as url:
    scenario = Scenario(asyncio.run(running.capacity_per_second(url)), options.seed)
    limit = scenario.limit_seconds
    print(f"Capacity: {scenario.capacity_per_second:.2f} requests a second. Limit: p95 within {limit} s.")
    for name, applied in (("applied", True), ("ignored", False)):
        print(f"Advice {name}, {len(scenario.arrivals())} requests:", flush=True)
        arms.append(running.run_arm(folder / name, url, scenario, applied=applied))
        (folder / name / "measured.json").write_text(json.dumps(asdict(arms[-1])))

results = figures.checks(arms[0], arms[1], limit)
for met, figure in results:
    print("met   " if met else "MISSED", figure)
options.plot.write_text(plot.svg(arms[0], arms[1], limit))
print(f"Plot: {options.plot}")
sys.exit(0 if all(met for met, _ in results) else 1)
