"""Fills a state folder with weeks of traffic, through the agent's own recorder."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from inferslo.config.load import load
from inferslo.ledger import database
from inferslo.ledger.budgets import DATED, line_counts, minute_counts
from inferslo.ledger.profile import update_profile
from inferslo.ledger.recorder import Recorder
from inferslo.ledger.store import Ledger
from inferslo.records import Batch, LabelColumn, Outcome
from inferslo.slo.replay import replay
from inferslo.units import DAY, HOUR, MINUTE

CONFIG = """
service: support-copilot
timezone: Europe/Berlin
objectives:
  - {name: availability, kind: availability, target: 99.9%}
  - {name: latency, kind: latency, target: 95%, limits: {latency: 3s}}
  - {name: goodput, kind: goodput, target: 99%, group_by: [model], limits: {ttft: 800ms, tpot: 50ms}}
"""

_MODELS = ("gpt-4o-mini", "gpt-4o", "gpt-4.1", "gpt-4.1-mini", "gpt-4.1-nano")
_TENANTS = [f"team-{number}" for number in range(8)]
_TROUBLE_EVERY_HOURS = 101
_TROUBLE_SECONDS = 25 * MINUTE


def fill_ledger(
    state: Path, end: float, days: int = 30, routes: int = 50, per_second: float = 2, config: str = CONFIG
) -> int:
    """Return the number of requests. Every four days there is an outage or a slowdown, with its alerts."""
    state.mkdir(parents=True, exist_ok=True)
    (path := state / "inferslo.yaml").write_text(config)
    settings, chance, requests = load(path), np.random.default_rng(1), 0
    start = end - days * DAY
    with closing(database.for_writing(state)) as db:
        ledger = Ledger(db)
        with ledger.transaction():
            update_profile(ledger, settings, start)
            recorder = Recorder(ledger, settings.objectives, settings)
            for hour in range(days * 24):
                batch = _hour(chance, start + hour * HOUR, routes, per_second)
                if hour % _TROUBLE_EVERY_HOURS == _TROUBLE_EVERY_HOURS // 2:
                    batch = _troubled(chance, batch, failing=hour // _TROUBLE_EVERY_HOURS % 2 == 0)
                recorder.record(batch)
                requests += len(batch)
            objectives, health = settings.objectives, settings.alerting.health()
            counts = {each.name: minute_counts(ledger, each, DATED) for each in objectives}
            ledger.alerts.save(replay(objectives, counts, health, *line_counts(ledger, DATED), end))
            ledger.expire(end, max(each.window.seconds for each in objectives))
    return requests


def _hour(chance: np.random.Generator, start: float, routes: int, per_second: float) -> Batch:
    count = chance.poisson(per_second * HOUR * (1 - 0.5 * np.cos(2 * np.pi * (start % DAY) / DAY)))
    route = chance.integers(routes, size=count)
    tokens, wait = np.ceil(chance.lognormal(4.2, 0.6, count)), chance.exponential(0.015, count)
    ttft, unknown = wait + chance.lognormal(-1.9, 0.4, count), np.full(count, np.nan)
    return Batch(
        outcome=np.where(chance.random(count) < 0.0003, Outcome.TIMEOUT, Outcome.OK).astype(np.uint8),
        ts=start + np.sort(chance.uniform(0, HOUR, count)),
        latency_seconds=ttft + tokens * chance.uniform(0.009, 0.014, count),
        ttft_seconds=ttft,
        queue_wait_seconds=wait,
        input_tokens=np.ceil(chance.lognormal(6.5, 0.8, count)),
        output_tokens=tokens,
        cached_input_tokens=unknown,
        cache_write_tokens=unknown,
        cost_usd=unknown,
        attempts=unknown,
        labels={
            "route": LabelColumn(route, [f"/v1/task{number}" for number in range(routes)]),
            "model": LabelColumn(route % len(_MODELS), _MODELS),
            "provider": LabelColumn.constant("openai", count),
            "tenant": LabelColumn(chance.integers(len(_TENANTS), size=count), _TENANTS),
        },
    )


def _troubled(chance: np.random.Generator, batch: Batch, *, failing: bool) -> Batch:
    during = batch.ts < batch.ts[0] + _TROUBLE_SECONDS
    if failing:
        hit = during & (chance.random(len(batch)) < 0.15)
        return replace(batch, outcome=np.where(hit, Outcome.ERROR, batch.outcome).astype(np.uint8))
    wait = during * chance.uniform(2, 8, len(batch))
    slowed = {f"{name}_seconds": batch.measure(name) + wait for name in ("latency", "ttft", "queue_wait")}
    return replace(batch, **slowed)
