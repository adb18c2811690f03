"""Costs in the running agent."""

from inferslo.agent.engine import Engine
from inferslo.agent.feature import Feature


def features(engine: Engine) -> list[Feature]:
    return []
