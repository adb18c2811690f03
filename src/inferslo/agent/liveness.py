"""liveness."""

from inferslo.agent.engine import Engine
from inferslo.agent.feature import Feature
from inferslo.agent.telemetry import Sampler


def features(engine: Engine, sampler: Sampler) -> list[Feature]:
    return []
