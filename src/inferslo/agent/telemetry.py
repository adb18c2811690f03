"""telemetry."""

from inferslo.agent.engine import Engine
from inferslo.agent.feature import Feature


class Sampler(Feature):
    def __init__(self, engine: Engine) -> None:
        pass


def features(engine: Engine, sampler: Sampler) -> list[Feature]:
    return []
