"""The routes of a plan: those that were observed, overridden by what the user stated."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from inferslo.config.base import suggest
from inferslo.config.plan import PlanSection, RouteEntry
from inferslo.errors import UsageError
from inferslo.planning.inputs.catalogue import Catalogue
from inferslo.planning.inputs.observed import Observed, Scope
from inferslo.planning.inputs.prices import Prices
from inferslo.planning.placement.scenario import Origin, Route, mean_sizes, rounded
from inferslo.slo.matching import fits

MAX_ROUTES = 8
"""Smaller ones are joined, where they are alike in price and constraints."""


@dataclass(frozen=True, slots=True)
class Size:
    """The default token counts, for a route that has none of its own."""

    tokens: float | None
    origin: Origin


def sizes_of(stated: PlanSection, seen: Observed | None, catalogue: Catalogue) -> tuple[Size, Size]:
    read, written = (_size(name, stated, seen) for name in ("input_tokens", "output_tokens"))
    if (share := stated.input_share) is not None:
        if read.tokens is not None and written.tokens is not None:
            raise UsageError(
                "--input-share is for requests of unknown size, and these sizes are known; remove it"
            )
        if read.tokens and share:
            return read, Size(rounded(read.tokens * (1 - share) / share, 7), read.origin)
        if written.tokens and share < 1:
            return Size(rounded(written.tokens * share / (1 - share), 7), written.origin), written
    if stated.tokens_per_day is None or read.tokens is not None or written.tokens is not None:
        return read, written
    whole = catalogue.input_tokens + catalogue.output_tokens
    prompt = catalogue.input_tokens if share is None else rounded(whole * share, 7)
    return Size(prompt, "assumed"), Size(rounded(whole - prompt, 7), "assumed")


def routes_of(
    stated: PlanSection, seen: Observed | None, sizes: tuple[Size, Size], prices: Prices
) -> tuple[list[Route], list[Route]]:
    """Return the routes whose rates are shares of the overall one, and those with a rate of their own."""
    scopes = seen.scopes if seen else []
    own_rates = [entry for entry in stated.routes if entry.rate is not None]
    known = list(dict.fromkeys([*(s.route for s in scopes if s.route), *(entry.name for entry in own_rates)]))
    for entry in stated.routes:
        if not any(fits(route, entry.name) for route in known):
            advice = suggest(entry.name, known[:20]) if known else "give it a rate under plan.routes"
            raise UsageError(f"no traffic has the route {entry.name}; {advice}")
    if not scopes and (stated.rate or stated.tokens_per_day or not own_rates):
        scopes = [Scope("", "", 1, {})]
    total = sum(scope.requests for scope in scopes)
    several_models = len({scope.model for scope in scopes}) > 1

    def build(scope: Scope, rate: float) -> Route:
        name = f"{scope.route} ({scope.model})" if scope.route and scope.model and several_models else None
        return _route(name or scope.route or scope.model or "(no route)", scope, rate, stated, sizes, prices)

    shared = [
        build(scope, scope.requests / total)
        for scope in scopes
        if not any(fits(scope.route, entry.name) for entry in own_rates)
    ]
    apart = []
    for entry in own_rates:
        found = [scope for scope in scopes if fits(scope.route, entry.name)] or [Scope(entry.name, "", 1, {})]
        each = (entry.rate or 0) / sum(scope.requests for scope in found)
        apart += [build(scope, each * scope.requests) for scope in found]
    return shared, apart


def joined(routes: Sequence[Route]) -> tuple[Route, ...]:
    """Keep the busiest routes, since the search for a hybrid grows with their number."""
    ordered = sorted(routes, key=lambda r: -r.rate * (1 + (r.input_tokens or 0) + (r.output_tokens or 0)))
    alike: dict[object, list[Route]] = {}
    for route in ordered[MAX_ROUTES:]:
        by_request = bool(route.price and route.price.origin == "measured")
        alike.setdefault((by_request or route.price, route.batch, route.private), []).append(route)
    return (
        *ordered[:MAX_ROUTES],
        *(group[0] if len(group) == 1 else _join(group) for group in alike.values()),
    )


def _join(group: Sequence[Route]) -> Route:
    rate, price = sum(route.rate for route in group), group[0].price
    read, written = mean_sizes([(route, route.rate) for route in group])
    cached = sum(route.rate * (route.input_tokens or 0) * route.cached_share for route in group)
    if price and price.origin == "measured":
        usd = sum(route.rate * route.price.request for route in group if route.price) / rate
        price = replace(price, name="API", request=rounded(usd))
    return replace(
        group[0],
        name=f"{group[0].name} and {len(group) - 1:,} more",
        rate=rate,
        input_tokens=read,
        output_tokens=written,
        cached_share=rounded(cached / (rate * read)) if read else 0.0,
        price=price,
    )


def _route(
    name: str, scope: Scope, rate: float, stated: PlanSection, sizes: tuple[Size, Size], prices: Prices
) -> Route:
    own = RouteEntry(name=name[:200])
    for entry in stated.routes:
        if fits(scope.route, entry.name):
            own = own.model_copy(update=entry.model_dump(exclude_none=True))

    def tokens(name: str, overall: Size) -> float | None:
        if (wanted := getattr(own, name)) is not None:
            return float(wanted)
        logged = scope.means.get(name) if overall.origin == "measured" else None
        return overall.tokens if logged is None else rounded(logged)

    read, written = tokens("input_tokens", sizes[0]), tokens("output_tokens", sizes[1])
    cached = scope.means.get("cached_input_tokens", 0) / (scope.means.get("input_tokens") or 1)
    return Route(
        name=name,
        rate=rate,
        input_tokens=read,
        output_tokens=written,
        cached_share=rounded(min(cached, 1), 3) if stated.cached_share is None else stated.cached_share,
        price=prices.of(scope, own.api_model, read),
        batch=(own.workload or stated.workload) == "batch",
        private=(own.third_parties or stated.third_parties) == "banned",
    )


def _size(name: str, stated: PlanSection, seen: Observed | None) -> Size:
    if (tokens := getattr(stated, name)) is not None:
        return Size(tokens, "stated")
    stating = [scope for scope in (seen.scopes if seen else ()) if name in scope.means]
    if not stating:
        return Size(None, "stated")
    total = sum(scope.means[name] * scope.requests for scope in stating)
    return Size(rounded(total / sum(scope.requests for scope in stating)), "measured")
