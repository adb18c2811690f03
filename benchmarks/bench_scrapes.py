"""How long a scrape takes while the whole agent reads a backlog, with the most series that it allows."""

import os
import time
from pathlib import Path
from statistics import median

from benchmarks.harness import counted_in, print_header, print_row, write_plain_log
from benchmarks.whole import whole_config
from tests.support.agent import running_agent
from tests.support.otlp import backend

REQUESTS = 1_000_000
ROUTES = 125
"""With four models each, the 500 combinations that are allowed by default."""
TARGET_SECONDS = 0.25

_PAUSE_SECONDS = 0.1
_ACCEPT = {"Accept": "application/openmetrics-text; version=1.0.0"}  # As Prometheus asks.


def run(folder: Path) -> bool:
    seconds, series = _scrapes(folder / "agent", ROUTES)
    print_header("Series", "Scrapes", "Median", "Slowest", "Target")
    times = (f"{1000 * figure:.0f} ms" for figure in (median(seconds), max(seconds), TARGET_SECONDS))
    print_row(f"{series:,}", len(seconds), *times)
    return max(seconds) <= TARGET_SECONDS


def _scrapes(home: Path, routes: int) -> tuple[list[float], int]:
    """Return each scrape's time until the backlog is read, and the number of series then."""
    home.mkdir()
    data, log, config = home / "backlog", home / "requests.log", home / "inferslo.yaml"
    write_plain_log(data, REQUESTS, routes)
    os.sync()  # Or the ledger's writes would queue behind our own 200 MB.
    with backend() as traces:
        config.write_text(whole_config(traces))
        with running_agent(home, log, "--config", config) as agent:
            data.rename(log)
            seconds, page, deadline = [], "", time.monotonic() + 300
            while counted_in(page) != REQUESTS:
                if time.monotonic() > deadline:
                    raise SystemExit(f"counted {counted_in(page):,.0f} requests in a log of {REQUESTS:,}")
                time.sleep(_PAUSE_SECONDS)
                started = time.perf_counter()
                page = agent.http.get("/metrics", headers=_ACCEPT).raise_for_status().text
                seconds.append(time.perf_counter() - started)
    log.unlink()
    return seconds, sum(not line.startswith("#") for line in page.splitlines())
