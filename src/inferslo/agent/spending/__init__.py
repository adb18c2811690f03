"""Spend budgets in the running agent, and in a backtest."""

from inferslo.agent.engine import Engine
from inferslo.agent.feature import Feature


def features(engine: Engine) -> list[Feature]:
    return []
