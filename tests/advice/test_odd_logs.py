"""Whatever the log lacks and whatever the cause, the controller answers, and its state can be read back."""

import json
from dataclasses import replace
from typing import get_args

import numpy as np
import pytest

from inferslo.advice.control import Controller
from inferslo.advice.evidence import Cause, Finding, Observation
from inferslo.advice.policy import Policy
from inferslo.advice.sample import Sampled
from inferslo.cli.demo.simulation import Incident, Simulation, Traffic
from inferslo.records import NUMBERS, LabelColumn
from inferslo.slo.judge import judge
from tests.support.closed_loop import AVAILABILITY, LONG, START, within

SURGE = Incident("queueing", START + 100, START + 400, 4)


def spoiled(chance):
    batch = Simulation([Traffic(1, LONG)], incidents=[SURGE], start=START).run_until(START + 300)
    batch = batch.take(
        np.arange(len(batch))[-chance.choice([1, 3, 12, 999]) :][: chance.choice([0, 999, 999, 999])]
    )
    ways = [
        *[lambda column: column] * 4,
        lambda column: column * np.nan,
        lambda column: column * 0,
        lambda column: np.where(chance.random(len(column)) < 0.7, np.nan, column),
        np.round,
    ]
    columns = {name: chance.choice(ways)(getattr(batch, name)) for name in NUMBERS if name != "ts"}
    degraded = LabelColumn(
        (chance.random(len(batch)) < chance.choice([0, 0.5, 1])).astype(int), ["false", "true"]
    )
    return replace(
        batch,
        ts=np.ceil(batch.ts / (grain := chance.choice([0.001, 1, 300]))) * grain,
        outcome=np.where(
            chance.random(len(batch)) < chance.choice([0, 0.3, 1]), chance.integers(7), 0
        ).astype(np.uint8),
        labels={**batch.labels, "degraded": degraded},
        **columns,
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(25))
def test_every_cause_is_reported_and_survives_a_restart(seed):
    chance = np.random.default_rng(seed)
    batch = spoiled(chance)
    cause = str(chance.choice([*get_args(Cause), *["queueing", "long_prompts", "slow_decode"] * 5]))
    objectives = [[], [AVAILABILITY], [AVAILABILITY, within(18)], [within(1, "ttft")]][chance.integers(4)]
    rows = Sampled.of(batch, (judge(objective, batch) for objective in objectives))
    baseline = rows.between(0, START + chance.choice([0, 100]))
    finding = Finding(
        cause=cause, summary="Trouble.", since=START + chance.choice([0, 100, 200]), long_prompt_tokens=900
    )
    controller = Controller(Policy())
    for now, findings in ((200, [finding]), (240, [finding]), (400, [finding]), (410, []), (720, [])):
        seen = Observation(START + now, objectives, rows.between(0, START + now), baseline, 100)
        controller.update(seen, findings)
        assert not findings or cause in {advice.cause for advice in controller.active}
        assert json.dumps([advice.as_json() for advice in controller.active], allow_nan=False)
        assert Controller(Policy(), controller.state()).active == controller.active
