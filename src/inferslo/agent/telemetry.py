"""Gives the sampler the machine's sources, and the engine their alerts."""

from inferslo.agent.engine import Engine
from inferslo.agent.feature import Feature
from inferslo.agent.sampler import Reading, Sampler

__all__ = ["Reading", "Sampler", "features"]


def features(engine: Engine, sampler: Sampler) -> list[Feature]:
    return []
