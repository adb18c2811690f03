"""What ten times the history costs, and how soon the agent starts on 30 days of 50 routes."""

import json
import shutil
import time
from functools import partial
from pathlib import Path

from benchmarks.harness import Cost, cpu_seconds, measure_command, peak_bytes
from benchmarks.ledgers import CONFIG, fill_ledger
from benchmarks.scaling import print_targets, scales_linearly
from tests.support.agent import running_agent

DAYS = (3, 30)
ROUTES = 50
MAX_START_SECONDS = 3
MAX_STATE_MB = 250

_CONFIGS = {
    "three objectives": CONFIG,
    "and one for each route": CONFIG
    + "  - {name: each, kind: availability, target: 99%, group_by: [route]}\n",
}


def run(folder: Path) -> bool:
    met = []
    for number, (name, config) in enumerate(_CONFIGS.items()):
        print(f"From {DAYS[0]} days of {ROUTES} routes to {DAYS[1]}, {name}:", flush=True)
        homes = [folder / f"{number}-{days}" for days in DAYS]
        filled = [
            (home, fill_ledger(home / "state", time.time(), days, ROUTES, config=config))
            for home, days in zip(homes, DAYS, strict=True)
        ]
        starts: list[float] = []
        met.append(scales_linearly("start and a scrape", *(partial(_start, *one, starts) for one in filled)))
        met.append(scales_linearly("report", *(partial(_report, *one) for one in filled)))
        size = sum(path.stat().st_size for path in (homes[1] / "state").iterdir()) / 1e6
        print(f"The state takes {size:.0f} MB, and the slowest start {max(starts):.2f} s on the clock.")
        met += [size < MAX_STATE_MB, max(starts) < MAX_START_SECONDS]
        shutil.rmtree(homes[1])
    print_targets()
    print(f"The state may take {MAX_STATE_MB} MB, and a start {MAX_START_SECONDS} s.")
    return all(met)


def _start(home: Path, requests: int, starts: list[float]) -> Cost:
    started = time.monotonic()
    with running_agent(home, "--config", home / "state/inferslo.yaml") as agent:
        starts.append(time.monotonic() - started)
        judged = agent.metrics().sum("inferslo_budget_requests", objective="availability") or 0
        if not 0.999 * requests < judged <= requests:  # The window has moved on since the ledger was filled.
            raise SystemExit(f"the budget rests on {judged:,.0f} requests of {requests:,}")
        seconds = cpu_seconds(agent.process.pid)
        return Cost(requests, seconds, peak_bytes(agent.process.pid), seconds)


def _report(home: Path, requests: int) -> Cost:
    cost, output = measure_command(requests, "report", "--state", home / "state", "--format", "json")
    if not 0.999 * requests < (reported := json.loads(output)["requests"]) <= requests:
        raise SystemExit(f"the report holds {reported:,} requests of {requests:,}")
    return cost
