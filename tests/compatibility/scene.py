"""An agent that has used everything that it stores, and is in the middle of an incident."""

import os
from unittest import mock

from inferslo.cli.demo.simulation import Incident, Server, Simulation, Sizes, Traffic, request_lines
from inferslo.cli.demo.telemetry import SimulatedTelemetry
from inferslo.units import DAY, MINUTE
from tests.support.agent import SteppedAgent
from tests.support.traffic import NOON, line, lines

CONFIG = """\
service: fixture
timezone: Europe/Berlin
objectives:
  - {name: availability, kind: availability, target: 99.9%, window: month}
  - {name: latency, kind: latency, target: 95%, group_by: [route], match: {route: /*}, limits: {latency: 8s}}
maintenance: [{start: 2026-02-27T10:00, end: 2026-02-27T14:00}]
cost:
  prices: [{match: {model: hosted}, input_per_million: 2, output_per_million: 8}]
  hardware: [{name: gpu, match: {model: llama*}, usd_per_hour: 1}]
spend:
  - {name: dollars, limit: $20, period: month}
  - {name: tokens, limit: 5M tokens, period: week, group_by: [tenant]}
notifiers:
  - {kind: webhook, name: bot, url: "http://127.0.0.1:9/never-started", signing_secret: {file: secret}}
telemetry: {gpu: {enabled: false}, host: {enabled: false}}
"""
PUSH = {"content": line(route="/pushed", model="unlisted"), "headers": {"Idempotency-Key": "once"}}


def started(folder, config=CONFIG, now=NOON):
    (folder / "secret").write_text("not a secret")
    with mock.patch("os.uname", return_value=os.uname_result(("Linux", "fixture", "", "", ""))):
        return SteppedAgent(folder, config, now)


def mid_incident(folder):
    agent = started(folder, now=NOON - 45 * DAY)
    _weeks_of_history(agent)
    surge = Incident("queueing", NOON + 6 * MINUTE, NOON + DAY, strength=5)
    simulation = Simulation([Traffic(1.5, Sizes(output_tokens=150))], [Server()], [surge], start=NOON)
    agent.parts.sampler.add(SimulatedTelemetry(simulation))
    while not agent.alerts(kind="burn", severity="page", objective="latency"):
        agent.append(b"".join(request_lines(simulation.run_until(agent.now + 30))))
        agent.parts.sampler.step()
        agent.step(30)
    # Rotating leaves a log that is short enough to keep.
    agent.log.rename(folder / "requests.log.1")
    agent.append(lines(3, agent.now, degraded=True))
    agent.step()
    agent.http.post("/v1/requests", **PUSH).raise_for_status()
    veto = {"action": "smaller_model", "duration": "1h"}
    agent.http.post("/v1/advice/veto", json=veto).raise_for_status()
    agent.step(60)
    return agent


def _weeks_of_history(agent):
    """The oldest of it is coarsened, and it holds an outage that is over."""
    tokens = {"input_tokens": 900, "cached_input_tokens": 100, "output_tokens": 200, "ttft_ms": 90}
    for day in range(45):
        agent.append(lines(12, agent.now, DAY, model="hosted", tenant=f"team-{day % 3}", **tokens))
        if day == 40:
            agent.append(lines(200, agent.now + DAY - 300, 300, model="hosted", status=503) + "{broken\n")
        agent.step(DAY)
