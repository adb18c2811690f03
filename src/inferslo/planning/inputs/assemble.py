"""Chooses each figure of a plan: the stated one, else the measured one, else an assumption."""

from collections.abc import Sequence
from datetime import UTC, datetime

from inferslo.config.plan import PlanSection
from inferslo.config.schema import Config
from inferslo.errors import UsageError
from inferslo.planning.inputs import machines
from inferslo.planning.inputs.catalogue import Catalogue, read_catalogue
from inferslo.planning.inputs.observed import Observed
from inferslo.planning.inputs.prices import Prices, note_prices
from inferslo.planning.inputs.routes import Size, joined, routes_of, sizes_of
from inferslo.planning.inputs.volume import load_of
from inferslo.planning.placement.planner import Notes, make_plan
from inferslo.planning.placement.result import Plan
from inferslo.planning.placement.scenario import Origin, Route, Scenario, mean_sizes, rounded
from inferslo.reports.telemetry import Gpu
from inferslo.units import format_share

_SIZES = ("input_tokens", "output_tokens")
_MIN_SHARE_WITH_TOKENS = 0.95
_STALE_DAYS = 365
_P95 = 0.95
"""An objective with a lower target promises nothing about the 95th percentile."""


def plan_for(
    stated: PlanSection, config: Config, seen: Observed | None, gpus: Sequence[Gpu], now: float
) -> Plan:
    catalogue, notes = read_catalogue(stated.catalogue), Notes()
    machines.check_names(stated, catalogue)
    owned = {entry.name.lower(): entry.usd_per_hour for entry in config.cost.hardware}
    stated = stated.model_copy(update={"usd_per_hour": owned | stated.usd_per_hour})
    sizes = sizes_of(stated, seen, catalogue)
    shared, apart = routes_of(stated, seen, sizes, Prices(stated, config, catalogue, now))
    load = load_of(stated, seen, shared, apart, catalogue, notes)
    routes = joined(load.routes)
    _note_traffic(stated, seen, routes, sizes, notes)
    target = _target(stated, config, routes, notes)
    if seen and seen.p95_seconds is not None:
        notes.figure("seen_p95_seconds", rounded(seen.p95_seconds, 3), "measured")
    billions = machines.model_billions(stated, seen, catalogue, notes)
    note_prices(routes, billions, notes)
    if stated.api_discount:
        notes.figure("api_discount", stated.api_discount, "stated")
    logged = sizes_of(PlanSection(), seen, catalogue)
    served = machines.served_of(stated, seen, gpus, (logged[0].tokens, logged[1].tokens), catalogue, notes)
    scenario = Scenario(
        routes=routes,
        volume_known=load.known,
        hours_per_day=load.hours_per_day,
        burst_factor=load.burst_factor,
        p95_seconds=target,
        api_evidence=machines.api_evidence(stated, served, notes),
        api_discount=stated.api_discount or 0,
        machines=machines.machines_of(stated, catalogue, billions, served, target, notes),
        model_billions=billions,
        utilization=notes.settle("utilization", stated.utilization, catalogue.utilization),
        spares=int(notes.settle("spares", stated.spares, catalogue.spares)),
        always_on=_always_on(stated, notes),
        discount=_discount(stated, catalogue, notes),
        engineering_hours=notes.settle(
            "engineering_hours", stated.engineering_hours, catalogue.engineering_hours
        ),
        engineering_usd_per_hour=notes.settle(
            "engineering_usd_per_hour", stated.engineering_usd_per_hour, catalogue.engineering_usd_per_hour
        ),
        size_spread=catalogue.size_spread,
        patience_seconds=catalogue.patience,
    )
    if (datetime.fromtimestamp(now, UTC).date() - catalogue.date).days > _STALE_DAYS:
        notes.caveats.append(
            f"The catalogue dates from {catalogue.date}; check its prices with --print-catalogue."
        )
    used = {
        f"{gpu.index or gpu.uuid} ({gpu.name or 'unnamed'})": rounded(gpu.utilization_ratio.mean, 3)
        for gpu in gpus
        if gpu.utilization_ratio
    }
    return make_plan(scenario, notes, used, str(catalogue.date))


def _note_traffic(
    stated: PlanSection,
    seen: Observed | None,
    routes: Sequence[Route],
    sizes: tuple[Size, Size],
    notes: Notes,
) -> None:
    means = mean_sizes([(route, route.rate) for route in routes])
    if means == (0, 0):
        raise UsageError("a request has no tokens at all; state --input-tokens, or leave both sizes out")
    for name, mean, size in zip(_SIZES, means, sizes, strict=True):
        notes.figure(name, mean, size.origin)
        share = seen.stating.get(name, 0) if seen else 1
        if size.origin == "measured" and share < _MIN_SHARE_WITH_TOKENS:
            notes.caveats.append(
                f"Only {format_share(share, 0)} of requests state {name}. The rest are taken to be like them."
            )
    if unknown := [name for name, mean in zip(_SIZES, means, strict=True) if mean is None]:
        flags = " and ".join(f"--{name.replace('_', '-')}" for name in unknown)
        fix = f", or map the log's own name with --field {unknown[0]}=NAME" if seen else ""
        words = f"The size of a request is unknown: state {flags}{fix}."
        priced = all(route.price and route.price.request and not route.price.input for route in routes)
        if not (priced and (stated.capacity or stated.loadtest)):
            notes.cannot_conclude.append(
                f"{words} For a model without tokens, state --api-per-request and --capacity."
            )
    if means[0] and (cached := sum(r.rate * (r.input_tokens or 0) * r.cached_share for r in routes)):
        share = rounded(cached / sum(route.rate for route in routes) / means[0])
        notes.figure("cached_share", share, "measured" if stated.cached_share is None else "stated")
    for name, chosen, usual, other in (
        ("workload", [route.name for route in routes if route.batch], "interactive", "batch"),
        ("third_parties", [route.name for route in routes if route.private], "allowed", "banned"),
    ):
        some = f"but {other} for {', '.join(chosen)}" if 0 < len(chosen) < len(routes) else None
        origin: Origin = "stated" if chosen or getattr(stated, name) else "assumed"
        notes.figure(name, other if len(chosen) == len(routes) else usual, origin, some)


def _target(stated: PlanSection, config: Config, routes: Sequence[Route], notes: Notes) -> float | None:
    """Return the p95 target: as stated, or for interactive traffic that of an objective on all of it."""
    written = config.objectives if config.objective_entries and not all(r.batch for r in routes) else ()
    limits = [
        (limit.seconds, f"from the objective {objective.name}")
        for objective in written
        for limit in objective.limits
        if limit.measure == "latency" and not (limit.grows or objective.match or objective.synthetic)
        if objective.target >= _P95
    ]
    seconds, note = (stated.p95, None) if stated.p95 or not limits else min(limits)
    notes.figure("p95_seconds", seconds, "stated", note)
    return seconds


def _always_on(stated: PlanSection, notes: Notes) -> bool:
    if stated.always_on is False and stated.purchase == "committed":
        raise UsageError(
            "committed machines are paid for all day; remove --no-always-on, or buy them on demand"
        )
    always = stated.always_on is not False
    notes.figure("always_on", "yes" if always else "no", "assumed" if stated.always_on is None else "stated")
    return always


def _discount(stated: PlanSection, catalogue: Catalogue, notes: Notes) -> float:
    purchase = stated.purchase or "on-demand"
    notes.figure("purchase", purchase, "stated" if stated.purchase else "assumed")
    if purchase == "spot":
        notes.caveats.append("Spot machines can all be taken back at once, and a spare does not cover that.")
    usual = {"spot": catalogue.spot_discount, "committed": catalogue.committed_discount}.get(purchase, 0.0)
    return notes.settle("discount", stated.discount, usual) if stated.discount or usual else 0.0
