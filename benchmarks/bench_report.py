"""`inferslo report` on 30 days of an agent's state, start-up included."""

import json
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.ledgers import fill_ledger
from inferslo.ledger import database
from inferslo.ledger.profile import read_profile
from inferslo.ledger.store import Ledger
from inferslo.reports.build import ledger_report
from tests.support.agent import INFERSLO

DAYS = 60
"""Twice the report's, so that it has a previous period to read as well."""
ROUTES = 50
TARGET_SECONDS = 2
ROUNDS = 5


def run(folder: Path) -> bool:
    state, now = folder / "state", time.time()
    requests = fill_ledger(state, now, DAYS, ROUTES)
    size = (state / database.FILE_NAME).stat().st_size
    print(f"{DAYS} days, {ROUTES} routes and {requests:,} requests take {size / 2**20:.0f} MiB.", flush=True)
    slowest = 0.0
    for shape in ("html", "json"):
        command = [*INFERSLO, "report", "--state", str(state), "--output", str(folder / f"report.{shape}")]
        slowest = max(slowest, _timed(f"--format {shape}", partial(subprocess.run, command, check=True)))
    with database.readable(state) as db:
        ledger = Ledger(db)
        profile = read_profile(ledger)
        assert profile is not None
        _timed("building it alone", partial(ledger_report, ledger, profile, now))
    report = json.loads((folder / "report.json").read_bytes())
    if report["requests"] + report["previous"]["requests"] != requests or not report["incidents"]:
        raise SystemExit(f"the report does not account for the {requests:,} requests and their incidents")
    print(
        f"It holds {report['requests']:,} requests, {len(report['incidents'])} incidents and "
        f"{len(report['steps'])} steps. The target is {TARGET_SECONDS} s."
    )
    return slowest < TARGET_SECONDS


def _timed(name: str, work: Callable[[], object]) -> float:
    """Return the median time on the clock."""
    seconds = []
    for _ in range(ROUNDS):
        started = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - started)
    print(f"{name:<26}{median(seconds):>6.2f} s ({min(seconds):.2f} to {max(seconds):.2f})", flush=True)
    return median(seconds)
