"""Spend budgets in the running agent, and in a backtest."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from inferslo.agent.engine import Engine
    from inferslo.agent.feature import Feature


def features(engine: "Engine") -> list["Feature"]:
    # Imported here because a report on files loads this package too, and must not pay for FastAPI.
    from inferslo.agent.parts.spending.feature import Spending

    return [Spending(engine)] if engine.profile.spend else []
