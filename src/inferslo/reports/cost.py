"""What a period cost. The field names are JSON keys, and None is unknown."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from inferslo.ledger import families
from inferslo.ledger.costs import table
from inferslo.ledger.costs.energy import energy_used
from inferslo.ledger.costs.hardware_uptime import Charge
from inferslo.ledger.costs.table import Groups
from inferslo.ledger.profile import Profile
from inferslo.ledger.store import Ledger
from inferslo.records import Labels
from inferslo.reports.cost_shares import HardwareCost, Totals, groups_in, is_timed, totals_by
from inferslo.reports.unpriced import UNDATED_HARDWARE, why_unpriced
from inferslo.slo.grouping import sum_by
from inferslo.slo.windows import Span
from inferslo.units import HOUR, MINUTE

UNUSED = "(unused hardware)"
"""The name of the share that takes the cost of hardware which served no request at all."""

_USD = (("amount", "cost_usd"),)


class Costs(Struct, kw_only=True):
    usd: float | None
    """Metered and hardware together, without what could not be priced."""
    unpriced_requests: int
    metered_usd: float | None = None
    hardware_usd: float | None = None
    failed_usd: float | None = None
    """Of `usd`, what went on requests that failed, invalid ones included. It leaves out `idle_usd`."""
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
    self_hosted_tokens: int | None = None
    by_route: list[Share] = []
    """The costliest first, as are the next two."""
    by_model: list[Share] = []
    by_tenant: list[Share] = []
    hardware: list[Machine] = []
    unpriced: list[Unpriced] = []


def cost_of(ledger: Ledger, profile: Profile, span: Span) -> Cost:
    """Cost the requests of a span, and the hardware for the part of it that was observed."""
    groups = groups_in(ledger, span)
    scopes, by_scope = _family(ledger, families.SCOPES, groups)
    machines = _machines(ledger, span, by_scope)
    hardware_costs = {number: HardwareCost(each.usd, each.idle_usd) for number, each in machines.items()}
    unused = sum(cost.usd for number, cost in hardware_costs.items() if number not in by_scope.machine)
    (total,) = totals_by(by_scope, hardware_costs, by_scope.keys * 0, 1)
    idle = [each.idle_usd for each in machines.values() if each.idle_usd is not None]
    cost = Cost(
        **_figures(total, unused if machines else None),
        idle_usd=_rounded(sum(idle)) if machines and len(idle) == len(machines) else None,
        self_hosted_tokens=_self_hosted_tokens(ledger, [span]),
        by_route=_shares("route", scopes, by_scope, hardware_costs, unused),
        by_model=_shares("model", scopes, by_scope, hardware_costs, unused),
        by_tenant=_shares("tenant", *_family(ledger, families.TENANTS, groups), hardware_costs, unused),
        hardware=list(machines.values()),
        unpriced=sorted(
            _unpriced(ledger, groups, hardware_costs), key=lambda each: (-each.requests, each.model or "")
        ),
    )
    if energy := energy_used(ledger.samples, span):
        tokens = _self_hosted_tokens(ledger, energy.spans)
        cost.energy_joules, cost.joules_per_token = _rounded(energy.joules), _per(energy.joules, tokens or 0)
    return cost


def usd_over(ledger: Ledger, profile: Profile, spans: list[Span]) -> list[float | None]:
    """Return just `Cost.usd` for each of many spans, such as the steps of a chart."""
    charges, found = ledger.hardware_uptime.charges(), []
    for start, stop in spans:
        parts = [part.usd for each in charges if (part := each.within(start * MINUTE, stop * MINUTE)).hours]
        if metered := ledger.sums.over(families.AMOUNTS, [Span(start, stop)]).get(_USD):
            parts.append(metered.value)
        found.append(_rounded(sum(parts)) if parts else None)
    return found


def _family(ledger: Ledger, name: str, groups: Groups) -> tuple[Mapping[int, Labels], Groups]:
    family = ledger.series.find(name)
    labels = family.labels if family else {}
    if merged := ledger.series.merged(name):
        series = np.array([merged.get(number, number) for number in groups.series.tolist()], dtype=np.int64)
        groups = Groups.of(series, groups.machine, groups.keys % table.TRAITS, groups.values)
    return labels, groups.where(np.isin(groups.series, list(labels)))


def _machines(ledger: Ledger, span: Span, groups: Groups) -> dict[int, Machine]:
    """Return the machines by series number. Hardware that served no request gets a made-up number."""
    charged: dict[str, list[Charge]] = {}
    for charge in ledger.hardware_uptime.charges(span.start * MINUTE, span.stop * MINUTE):
        charged.setdefault(charge.hardware.name, []).append(charge)
    family, machines = ledger.series.find(families.HARDWARE), {}
    for index, (name, charges) in enumerate(charged.items()):
        number = (family and family.ids.get((("hardware", name),))) or -1 - index
        hours, usd = sum(each.hours for each in charges), sum(each.usd for each in charges)
        idle = None
        if is_timed(groups.where(groups.machine == number)):
            busy = (ledger.busy.seconds(number, each.start, each.stop) / HOUR for each in charges)
            working = sum(time * each.hardware.usd_per_hour for time, each in zip(busy, charges, strict=True))
            idle = _rounded(max(usd - working, 0.0))
        machines[number] = Machine(
            name=name,
            usd_per_hour=_rounded(usd / hours),
            hours=_rounded(hours),
            usd=_rounded(usd),
            idle_usd=idle,
        )
    return machines


def _shares(
    label: str,
    labels: Mapping[int, Labels],
    groups: Groups,
    hardware_costs: Mapping[int, HardwareCost],
    unused: float,
) -> list[Share]:
    series, code = np.unique(groups.series, return_inverse=True)
    names: dict[str, int] = {}
    codes = [names.setdefault(dict(labels[number])[label], len(names)) for number in series.tolist()]
    if not any(names) and label == "tenant":
        return []
    totals = totals_by(groups, hardware_costs, np.array(codes, dtype=np.int64)[code], len(names))
    shares = [
        Share(
            **_figures(total, None),
            name=name or None,
            requests=round(total.requests),
            tokens=round(total.tokens) if total.counted_requests else None,
        )
        for name, total in zip(names, totals, strict=True)
    ]
    if unused:
        shares.append(Share(**_figures(Totals(), unused), name=UNUSED, requests=0, tokens=None))
    return sorted(shares, key=lambda each: (-(each.usd or 0), -each.requests, each.name or ""))


def _figures(total: Totals, unused: float | None) -> dict[str, Any]:
    """Return the fields of Costs. `unused` is the cost of hardware that none of these requests ran on."""
    unpriced, hardware = round(total.requests - total.priced_requests), total.hardware_usd + (unused or 0)
    if not (total.priced_requests or total.metered_usd) and unused is None:
        return {"usd": None, "unpriced_requests": unpriced}
    usd = total.metered_usd + hardware
    return {
        "usd": _rounded(usd),
        "unpriced_requests": unpriced,
        "metered_usd": _rounded(total.metered_usd) if total.metered_requests or total.metered_usd else None,
        "hardware_usd": _rounded(hardware) if total.hosted_requests or unused is not None else None,
        "failed_usd": _rounded(total.failed_usd),
        "cancelled_usd": _rounded(total.cancelled_usd),
        "usd_per_million_tokens": _per((total.counted_usd + (unused or 0)) * 1e6, total.priced_tokens),
        "usd_per_thousand_requests": _per(usd * 1e3, total.priced_requests),
        "usd_per_thousand_good_requests": _per(usd * 1e3, total.good_requests),
    }


def _unpriced(
    ledger: Ledger, groups: Groups, hardware_costs: Mapping[int, HardwareCost]
) -> Iterator[Unpriced]:
    labels, named = _family(ledger, families.UNPRICED, groups)
    series, _, (counts,) = sum_by(named.series, named.values[table.REQUESTS])
    for number, requests in zip(series.tolist(), map(round, counts.tolist()), strict=True):
        provider, model, why = (value or None for _, value in labels[number])
        if requests:
            yield Unpriced(provider=provider, model=model, requests=requests, why=why_unpriced(why or ""))
    _, served = _family(ledger, families.SCOPES, groups)
    uncharged = ~np.isin(served.machine, [0, *hardware_costs]) & ~served.have(table.METERED)
    if requests := round(served.values[table.REQUESTS, uncharged].sum()):
        yield Unpriced(provider=None, model=None, requests=requests, why=UNDATED_HARDWARE)


def _self_hosted_tokens(ledger: Ledger, spans: Sequence[Span]) -> int | None:
    amounts = {key[0][1]: each.value for key, each in ledger.sums.over(families.AMOUNTS, spans).items()}
    known = [amounts[name] for name in ("input_tokens", "output_tokens") if name in amounts]
    return round(sum(known) - amounts.get(families.REMOTE_TOKENS, 0)) if known else None


def _per(amount: float, units: float) -> float | None:
    return _rounded(amount / units) if units else None


def _rounded(value: float) -> float:
    return round(float(value), 9)
