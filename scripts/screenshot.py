"""Remakes docs/report.png from a month of simulated traffic: python -m scripts.screenshot [FOLDER].

The log, configuration and report stay in FOLDER, if one is given.
"""

import subprocess
import sys
import tempfile
from datetime import UTC, datetime
from math import cos, pi
from pathlib import Path

from inferslo.cli.demo.simulation import Incident, Server, Simulation, Sizes, Traffic, request_lines
from inferslo.units import DAY, HOUR, MINUTE
from scripts.generate import ROOT
from tests.support.agent import INFERSLO
from tests.support.browser import chromium, visiting

START = datetime(2026, 9, 1, tzinfo=UTC).timestamp()
CONFIG = """\
service: support-copilot (simulated)
objectives:
  - {name: availability, kind: availability, target: 99.9%}
  - {name: latency, kind: latency, target: 99%, limits: {latency: 5s}}
cost:
  hardware: [{name: L4, usd_per_hour: 0.85, match: {model: llama*}}]
spend:
  - {name: monthly, limit: $750, period: month}
"""


def simulation() -> Simulation:
    def at(day: int, hour: float, minutes: float) -> tuple[float, float]:
        start = START + (day - 1) * DAY + hour * HOUR
        return start, start + minutes * MINUTE

    def usual_load(day: int, hour: int) -> float:
        return (0.6 if day % 7 in (5, 6) else 1) * (1 + 0.6 * cos((hour - 12) / 12 * pi))

    hosted = Server(model="gpt-4o-mini", provider="openai", local=False, step_seconds=0.008)
    traffic = [
        Traffic(0.04, Sizes(900, 110), "/chat"),
        Traffic(0.015, Sizes(2_500, 150), "/summarize", model=hosted.model),
    ]
    hours = [(day, hour) for day in range(1, 31) for hour in range(0, 24, 6)]
    incidents = [
        *(Incident("queueing", *at(day, hour, 360), usual_load(day, hour)) for day, hour in hours),
        Incident("unknown", START, START + 30 * DAY, 0.0002),
        Incident("provider_errors", *at(10, 14, 50), 0.8, (("provider", "openai"),)),
        Incident("slow_decode", *at(22, 12, 300), 2.6, (("model", Server().model),)),
    ]
    return Simulation(traffic, [Server(), hosted], incidents, seed=2, start=START)


def main(folder: Path) -> None:
    (folder / "inferslo.yaml").write_text(CONFIG)
    (folder / "requests.log").write_bytes(b"".join(request_lines(simulation().run_until(START + 30 * DAY))))
    options = ["--config", "inferslo.yaml", "--period", "2026-09", "--output", "report.html"]
    subprocess.run([*INFERSLO, "report", "requests.log", *options], cwd=folder, check=True)
    window = {"width": 1000, "height": 800}
    with (
        chromium() as browser,
        visiting(browser, (folder / "report.html").as_uri(), viewport=window) as visit,
    ):
        last = visit.page.locator("#incidents").bounding_box()
        clip = {"x": 0, "y": 0, "width": 1000, "height": last["y"] + last["height"] + 20}
        visit.page.screenshot(path=ROOT / "docs/report.png", full_page=True, clip=clip)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch).resolve())
