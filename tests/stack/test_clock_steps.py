"""A real agent whose clock libfaketime steps, paging through a real Alertmanager whose clock is right."""

import os
import time
from pathlib import Path

import pytest

from inferslo.units import DAY
from tests.stack.test_paging import CONFIG, delivered
from tests.support.agent import running_agent
from tests.support.needs import TOOLS, debian_program
from tests.support.processes import eventually
from tests.support.prometheus import alertmanager, webhook
from tests.support.traffic import lines

pytestmark = pytest.mark.heavy


def faked_by(path):
    """Return an environment in which the time is off by what this file says. Uptime stays true."""
    debian_program("faketime", "faketime", "libfaketime")
    roots = (Path("/"), TOOLS / "debian")
    library = next(found for root in roots for found in root.glob("usr/lib/*/faketime/libfaketimeMT.so.1"))
    return os.environ | {
        "LD_PRELOAD": str(library),
        "FAKETIME_TIMESTAMP_FILE": str(path),
        "FAKETIME_NO_CACHE": "1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        "NO_FAKE_STAT": "1",
    }


def test_a_page_outlasts_steps_of_years_and_is_resolved_while_the_clock_is_wrong(tmp_path):
    log, config, offset = tmp_path / "requests.log", tmp_path / "inferslo.yaml", tmp_path / "offset"
    # libfaketime breaks time.sleep, with which the agent waits for its GPU reader to exit.
    config.write_text(CONFIG + "\ntelemetry: {gpu: off}")
    offset.write_text("+0")
    with (
        webhook() as (hook, bodies),
        alertmanager(tmp_path, hook) as manager,
        log.open("a", buffering=1) as writer,
        running_agent(
            tmp_path, log, "--config", config, "--alertmanager", manager, env=faked_by(offset)
        ) as agent,
    ):

        def pages(status):
            return [alert for alert in delivered(bodies, status) if alert["labels"]["severity"] == "page"]

        def step_to(days):
            steps = agent.metrics().sum("inferslo_clock_steps_total")
            (tmp_path / "next").write_text(f"{days * DAY:+}")
            (tmp_path / "next").replace(offset)
            eventually(lambda: agent.metrics().sum("inferslo_clock_steps_total") > steps, "the step")
            time.sleep(1.5)  # For an evaluation by the new time.

        writer.write(lines(100, time.time(), status=503))
        eventually(lambda: pages("firing"), "the page")
        for days in (-800, 0, 800):
            step_to(days)
            assert len(agent.alerts(severity="page")) == 1
        assert (len(pages("firing")), pages("resolved")) == (1, [])
        assert any(
            one["labels"]["alertname"] == "InfersloClockStepped" for one in delivered(bodies, "firing")
        )

        writer.write(lines(5000, time.time()))
        eventually(lambda: pages("resolved"), "the resolution")
        step_to(0)
        assert agent.report()["objectives"][0]["total"] == 5100
    assert "the clock stepped back by 800" in (tmp_path / "agent.log").read_text()
