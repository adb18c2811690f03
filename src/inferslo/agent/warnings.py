"""What is valid in a configuration, but probably not what its author wants."""

from collections.abc import Iterator
from itertools import combinations
from pathlib import Path

from inferslo.agent.http import access
from inferslo.agent.parts.probing import checks as probe_checks
from inferslo.agent.parts.spending.warnings import spend_warnings
from inferslo.config.schema import Config
from inferslo.instrument.routes import to_route
from inferslo.ledger.pricing import checks
from inferslo.slo import policy
from inferslo.slo.matching import Match


def warnings(config: Config) -> Iterator[str]:
    for objective in config.objectives:
        yield from policy.warnings(objective)
    for name, match in _matches(config):
        for route in dict(match).get("route", ()):
            if "*" not in route and to_route(route) != route:
                yield f"{name}: no request has the route {route}; it is read as {to_route(route)}"
    yield from checks.warnings(config.cost)
    yield from spend_warnings(config)
    if config.alerting.rejected_lines.share == 1:
        yield "the rejected-lines alert can never fire, as it needs more than its share; write one below 100%"
    yield from _overlaps(config)
    yield from probe_checks.warnings(config)
    yield from access.warnings(config)


def _matches(config: Config) -> Iterator[tuple[str, Match]]:
    yield from ((objective.name, objective.match) for objective in config.objectives)
    yield from ((f"spend budget {budget.name}", budget.match) for budget in config.spend_budgets)
    yield from ((f"hardware {machine.name}", machine.match) for machine in config.cost.machines)
    yield from ((f"cost.prices, entry {n}", each.patterns) for n, each in enumerate(config.cost.prices, 1))


def _overlaps(config: Config) -> Iterator[str]:
    """The same request from two places counts twice: only a file, a retried push or a span is recognised."""
    for one, other in combinations(config.sources, 2):
        if Path(one.path).match(other.path) or Path(other.path).match(one.path):
            yield f"{one.path} and {other.path} may name the same file, which is then read once"
        elif one.format != other.format or one.format is None:
            yield (
                f"{one.path} and {other.path} may see the same requests, as a proxy and its server do, and "
                "those would count twice; keep one of them, or give both the same `format:` if they are peers"
            )
            break
    ways = {
        "logs": config.sources,
        "OTLP spans": config.otlp.model_fields_set,
        "pushes": config.push.model_dump(exclude_defaults=True, exclude={"fields", "timezone"}),
    }
    if len(used := [way for way, configured in ways.items() if configured]) > 1:
        yield f"{' and '.join(used)} may see the same requests, which would count twice; keep one way"
