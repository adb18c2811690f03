"""Diagnosis and advice in the running agent."""

from inferslo.agent.engine import Engine
from inferslo.agent.feature import Feature
from inferslo.agent.http.advice import AdviceRoutes
from inferslo.agent.http.webhook import Webhook
from inferslo.agent.parts.advising.feature import Advising
from inferslo.agent.parts.sampler import Sampler


def features(engine: Engine, sampler: Sampler) -> list[Feature]:
    advising = Advising(engine)
    sampler.listen(advising.hear)
    return [advising, AdviceRoutes(engine), Webhook(engine)]
