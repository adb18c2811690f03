"""Diagnosis and advice in the running agent."""

from inferslo.agent.advising.feature import Advising
from inferslo.agent.advising.routes import AdviceRoutes
from inferslo.agent.advising.webhook import Webhook
from inferslo.agent.engine import Engine
from inferslo.agent.feature import Feature
from inferslo.agent.sampler import Sampler


def features(engine: Engine, sampler: Sampler) -> list[Feature]:
    advising = Advising(engine)
    sampler.listen(advising.hear)
    return [advising, AdviceRoutes(engine), Webhook(engine)]
