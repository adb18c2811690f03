"""tracing."""

from inferslo.agent.engine import Engine
from inferslo.agent.feature import Feature
from inferslo.exporters.metrics.distributions import Distributions


def features(engine: Engine, distributions: Distributions) -> list[Feature]:
    return []
