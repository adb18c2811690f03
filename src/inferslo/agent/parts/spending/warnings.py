"""What is valid in a spend budget, but probably not what its author wants."""

from collections.abc import Iterator

from inferslo.config.schema import Config
from inferslo.cost.hardware import HOURS_A_MONTH, Hardware
from inferslo.cost.spend.budget import SpendBudget, spell
from inferslo.slo.matching import fits
from inferslo.units import HOUR, MINUTE

_WITHOUT_PRICES = ("llama-server", "ollama", "sglang", "tgi", "torchserve", "nginx", "ingress-nginx", "vllm")
"""Formats that carry neither a cost nor a provider."""


def spend_warnings(config: Config) -> Iterator[str]:
    cost, formats = config.cost, {source.format for source in config.sources}
    unpriced = not (cost.prices or cost.hardware) and formats and formats <= set(_WITHOUT_PRICES)
    for budget in config.spend_budgets:
        if budget.unit != "usd":
            continue
        if unpriced:
            yield (
                f"{budget.name}: these logs name no cost or provider, so nothing can be priced and no limit "
                "would be reached; add `cost.hardware` or `cost.prices`, or set the limit in tokens"
            )
        included = [machine for _, machine in budget.hardware]
        for machine in cost.machines:
            if machine not in included and _may_share(budget, machine):
                yield (
                    f"{budget.name}: it covers only some of what {machine.name} serves, and an hour cannot "
                    "be split, so those go uncounted; widen the budget, or set its limit in tokens"
                )
        for group in dict(budget.hardware):
            seconds = HOURS_A_MONTH * HOUR if str(budget.window) == "month" else budget.window.seconds
            fixed = budget.hardware_usd_per_minute(group) * seconds / MINUTE
            if fixed >= budget.limit:
                yield (
                    f"{budget.name}: its hardware alone costs {spell(fixed, 'usd')} a {budget.window}, "
                    "so the limit is passed every time; raise it"
                )


def _may_share(budget: SpendBudget, machine: Hardware) -> bool:
    served = dict(machine.match)
    return all(
        any(fits(one, other) or fits(other, one) for one in patterns for other in served.get(label, ("*",)))
        for label, patterns in budget.match
    )
