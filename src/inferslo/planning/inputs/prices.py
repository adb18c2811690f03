"""The API price that each route is compared against."""

from collections.abc import Iterable, Mapping, Sequence

from inferslo.config.plan import PlanSection
from inferslo.config.schema import Config
from inferslo.cost.price import Price, Tier
from inferslo.errors import UsageError
from inferslo.ledger.pricing.pricer import Pricer
from inferslo.ledger.pricing.vendors import list_price
from inferslo.planning.inputs.catalogue import Catalogue
from inferslo.planning.inputs.observed import Scope
from inferslo.planning.output.wording import price as spell
from inferslo.planning.placement.planner import Notes
from inferslo.planning.placement.scenario import ApiPrice, Origin, Route, rounded

_PRICE_HINT = "state --api-input-per-million and --api-output-per-million"
_MAX_SMALL_MODEL_USD = 5
"""For a million output tokens. Vendors charge less for their small models, and more for the best."""


class Prices:
    def __init__(self, stated: PlanSection, config: Config, catalogue: Catalogue, at: float) -> None:
        self._stated = stated
        self._pricer = Pricer(config.cost, config.timezone or "UTC")
        self._fallback = catalogue.api_model
        self._at = at

    def of(self, scope: Scope, wanted: str | None, input_tokens: float | None) -> ApiPrice:
        """Take the route's own model, else what was stated, else what the traffic itself is charged."""
        route, logged, usd_each = scope.route, scope.model, scope.means.get("cost_usd")
        if not wanted and (rates := self._rates()):
            return rates
        if model := wanted or self._stated.api_model:
            provider = None if wanted else self._stated.api_provider
            if price := self._of_model(model, provider, route, input_tokens):
                return price
            where = f" at {provider}" if provider else ""
            raise UsageError(
                f"no price is known for {model}{where}; name its --api-provider, or {_PRICE_HINT}"
            )
        own = self._of_model(logged, self._stated.api_provider, route, input_tokens, means=scope.means)
        if own and own.origin == "stated":
            return own
        if usd_each and not (own and input_tokens is not None):
            return ApiPrice(name=logged or "API", origin="measured", request=rounded(usd_each))
        if price := own or self._of_model(self._fallback, None, route, input_tokens, "assumed"):
            return price
        raise UsageError(f"no price is known for the catalogue's {self._fallback}; {_PRICE_HINT}")

    def _rates(self) -> ApiPrice | None:
        stated = self._stated
        read, written = stated.api_input_per_million, stated.api_output_per_million
        if (read is None) != (written is None):
            raise UsageError(f"the API has half a price; {_PRICE_HINT}, as 0 if those tokens are free")
        if read is None and stated.api_per_request is None:
            return None
        return ApiPrice(
            name=stated.api_model or "API",
            origin="stated",
            input=read or 0,
            cached_input=read or 0,
            output=written or 0,
            request=stated.api_per_request or 0,
        )

    def _of_model(
        self,
        model: str,
        provider: str | None,
        route: str,
        tokens: float | None,
        origin: Origin | None = None,
        means: Mapping[str, float] | None = None,
    ) -> ApiPrice | None:
        listed = list_price(model, provider, self._at) if model else None
        # The user's own prices may be written for a provider, which the ledger does not keep by route.
        seller = provider or (listed.provider if listed else None)
        price = self._pricer.price_of(model, seller, self._at, route or None) or listed
        if price is None:
            return None
        tiers = [tier for tier in price.tiers if (tokens or 0) > tier.above_input_tokens]
        rates = tiers[-1] if tiers else price
        return ApiPrice(
            name=f"{price.provider}/{price.model}" if price.model else model or "API",
            origin=origin or ("listed" if price == listed else "stated"),
            input=rounded(_uncached_rate(rates, price.per_request, means or {}), 9),
            cached_input=rounded(rates.cached_input_per_million, 9),
            output=rounded(rates.output_per_million, 9),
            request=rounded(price.per_request, 9),
        )


def _uncached_rate(rates: Price | Tier, per_request: float, means: Mapping[str, float]) -> float:
    """Include the surcharge for cache writes. The ledger keeps no count of those, but their cost shows it."""
    cached = means.get("cached_input_tokens", 0)
    uncached = means.get("input_tokens", 0) - cached
    if "cost_usd" not in means or uncached <= 0:
        return rates.input_per_million
    rest = cached * rates.cached_input_per_million + means.get("output_tokens", 0) * rates.output_per_million
    paid = ((means["cost_usd"] - per_request) * 1e6 - rest) / uncached
    highest = max(rates.cache_write_per_million, rates.cache_write_1h_per_million)
    return max(min(round(paid, 3), highest), rates.input_per_million)


def note_prices(routes: Sequence[Route], model_billions: float, notes: Notes) -> None:
    for price in dict.fromkeys(route.price for route in routes if route.price):
        charges = [f"{spell(price.request)} a request"] if price.request else []
        if price.input or price.output:
            charges.insert(0, f"{spell(price.input)} in, {spell(price.output)} out, a million tokens")
        notes.figure("api_model", price.name, price.origin, ", and ".join(charges) or "free")
    distinct = [route.price for route in routes if route.price and not route.private]
    if guessed := next((price for price in distinct if price.origin == "assumed"), None):
        notes.caveats.append(
            f"{guessed.name} stands in, as no API model with a price was named; choose with --api-model."
        )
    if models := list(dict.fromkeys(price.name for price in distinct)):
        names = " and ".join(models) if len(models) <= 2 else f"{len(models)} API models"
        names = "the API's model" if names == "API" else names
        notes.caveats.append(
            f"Quality is not in the arithmetic: this compares {names} "
            + f"with a self-hosted {model_billions:g}B model"
            + (", which is far smaller than a frontier model. " if _has_frontier_model(distinct) else ". ")
            + "Check that its answers are good enough before you move."
        )


def _has_frontier_model(prices: Iterable[ApiPrice]) -> bool:
    return any(price.output > _MAX_SMALL_MODEL_USD for price in prices)
