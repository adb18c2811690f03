"""What a period cost. The field names are JSON keys, and None is unknown."""

from msgspec import Struct

from inferslo.ledger import families
from inferslo.ledger.profile import Profile
from inferslo.ledger.store import Ledger
from inferslo.slo.windows import Span


class Costs(Struct, kw_only=True):
    usd: float | None
    """Metered and hardware together, without what could not be priced."""
    unpriced_requests: int
    metered_usd: float | None = None
    hardware_usd: float | None = None
    failed_usd: float | None = None
    """Of `usd`, what went on requests that failed."""
    cancelled_usd: float | None = None
    usd_per_million_tokens: float | None = None
    usd_per_thousand_requests: float | None = None
    usd_per_thousand_good_requests: float | None = None
    """Those that met every objective."""


class Share(Costs, kw_only=True):
    """One route, model or tenant."""

    name: str | None
    requests: int
    tokens: int | None


class Machine(Struct, kw_only=True):
    name: str
    usd_per_hour: float
    hours: float
    usd: float
    idle_usd: float | None


class Unpriced(Struct, kw_only=True):
    provider: str | None
    model: str | None
    requests: int
    why: str
    """A phrase for people, with the fix."""


class Cost(Costs, kw_only=True):
    idle_usd: float | None = None
    """Of `hardware_usd`, the time when it had no request to serve."""
    energy_joules: float | None = None
    joules_per_token: float | None = None
    by_route: list[Share] = []
    """The dearest first, as are the next two."""
    by_model: list[Share] = []
    by_tenant: list[Share] = []
    hardware: list[Machine] = []
    unpriced: list[Unpriced] = []


def cost_of(ledger: Ledger, profile: Profile, span: Span) -> Cost:
    """Cost the requests of a span, and the hardware for the part of it that was observed."""
    requests = sum(each.requests for each in ledger.sums.over(families.OUTCOMES, [span]).values())
    cost = ledger.sums.over(families.AMOUNTS, [span]).get((("amount", "cost_usd"),))
    return Cost(
        usd=cost and round(cost.value, 9), unpriced_requests=requests - (cost.requests if cost else 0)
    )


def usd_over(ledger: Ledger, profile: Profile, spans: list[Span]) -> list[float | None]:
    """Return just `Cost.usd` for each of many spans, such as the steps of a chart."""
    return [cost_of(ledger, profile, span).usd for span in spans]
