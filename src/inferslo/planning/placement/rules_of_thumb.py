"""Rules of thumb. They are shown beside the arithmetic and take no part in it."""

from inferslo.planning.placement.result import RuleOfThumb
from inferslo.planning.placement.scenario import Scenario

_CLASSIFIER_BILLIONS = 1


def rules_of_thumb(scenario: Scenario) -> list[RuleOfThumb]:
    known, rate, tokens = scenario.volume_known, scenario.rate, scenario.tokens_per_day
    private = any(route.private for route in scenario.routes)
    small = known and (rate < 1 or (tokens is not None and tokens < 10e6))
    large = known and (rate > 10 or (tokens is not None and tokens > 30e6 and scenario.hours_per_day >= 20))
    classifier = known and scenario.model_billions < _CLASSIFIER_BILLIONS and rate < 100
    return [
        RuleOfThumb("Under 1 request/s, or 5–10M tokens a day: an API", "api", small and not private),
        RuleOfThumb(
            "1–10 requests/s with privacy constraints: one GPU, with an API fallback where allowed",
            "gpu",
            known and private and 1 <= rate <= 10,
        ),
        RuleOfThumb("Over 10 requests/s, or 30–50M steady tokens a day: GPUs", "gpu", large),
        RuleOfThumb(
            "Batch work that can wait 2–10 s, or a small classifier under about 100/s: CPU first",
            "cpu",
            classifier or all(route.batch for route in scenario.routes),
        ),
        RuleOfThumb("A ban on third parties rules out the API, whatever it costs", None, private),
    ]
