"""Allocates a span's cost to the groups of requests that caused it."""

from collections.abc import Mapping

import numpy as np
from msgspec import Struct

from inferslo.ledger import families
from inferslo.ledger.costs import table
from inferslo.ledger.costs.table import REQUESTS, SECONDS, TOKENS, USD, Groups
from inferslo.ledger.store import Ledger
from inferslo.records import Floats, Ints, Mask
from inferslo.slo.windows import Span

_MIN_SHARE_WITH_LATENCY = 0.9


class HardwareCost(Struct, frozen=True):
    """What one machine cost in a span."""

    usd: float
    idle_usd: float | None


class Totals(Struct, frozen=True):
    """Some requests added up. All but `requests` and `tokens` leave out those without a price."""

    requests: float = 0
    tokens: float = 0
    counted_requests: float = 0
    priced_requests: float = 0
    metered_requests: float = 0
    hosted_requests: float = 0
    good_requests: float = 0
    metered_usd: float = 0
    hardware_usd: float = 0
    failed_usd: float = 0
    cancelled_usd: float = 0
    priced_tokens: float = 0
    counted_usd: float = 0
    """What went on the requests that have a token count."""


def groups_in(ledger: Ledger, span: Span) -> Groups:
    """Add up a span. Where it cuts an hour, that hour's mix is scaled to what the minutes inside it hold."""
    total = Groups.empty()
    for block, groups in ledger.costs.touching(span):
        inside = Span(max(block.start, span.start), min(block.stop, span.stop))
        if inside != block:
            part, whole = _exact(ledger, inside), _exact(ledger, block)
            usd, unpriced, priced = np.divide(part, whole, out=np.zeros(3), where=whole > 0)
            values = groups.values * np.where(
                groups.have(table.METERED) | (groups.machine > 0), priced, unpriced
            )
            values[USD] = groups.values[USD] * usd
            groups = Groups(groups.keys, values).where((values[REQUESTS] > 0) | (values[USD] > 0))
        total = total.plus(groups)
    return total


def is_timed(groups: Groups) -> bool:
    """Say whether these requests' latencies tell how they used a machine. Refusals often have none."""
    served = ~groups.have(table.FAILED)
    timed = groups.values[REQUESTS, served & groups.have(table.TIMED)].sum()
    return bool(timed >= _MIN_SHARE_WITH_LATENCY * groups.values[REQUESTS, served].sum())


def totals_by(
    groups: Groups, hardware_costs: Mapping[int, HardwareCost], code: Ints, codes: int
) -> list[Totals]:
    """Add up groups by their `code`. They must hold each request once."""
    requests, tokens, metered = groups.values[[REQUESTS, TOKENS, USD]]
    hardware, working = np.zeros((2, len(requests)))
    hosted = np.zeros(len(requests), dtype=np.bool_)
    for machine, cost in hardware_costs.items():
        if (rows := groups.machine == machine).any():
            share = _machine_shares(groups.where(rows))
            hardware[rows], working[rows] = share * cost.usd, share * (cost.usd - (cost.idle_usd or 0))
            hosted |= rows
    priced, counted = hosted | groups.have(table.METERED), groups.have(table.COUNTED)
    columns: list[tuple[Floats, Mask | bool]] = [
        (requests, True),
        (tokens, True),
        (requests, counted),
        (requests, priced),
        (requests, groups.have(table.METERED)),
        (requests, hosted),
        (requests, priced & groups.have(table.GOOD)),
        (metered, True),
        (hardware, True),
        # Idle time is shown by itself, so failures are not blamed for it.
        (metered + working, groups.have(table.FAILED)),
        (metered + working, groups.have(table.CANCELLED)),
        (tokens, priced),
        (metered + hardware, counted),
    ]
    sums = (np.bincount(code, weights=column * rows, minlength=codes).tolist() for column, rows in columns)
    return list(map(Totals, *sums))


def _machine_shares(groups: Groups) -> Floats:
    """Return each group's share of a machine: by time in service, or failing that by tokens or requests."""
    requests, tokens, seconds = groups.values[[REQUESTS, TOKENS, SECONDS]]
    weight = seconds if is_timed(groups) and seconds.any() else tokens if tokens.any() else requests
    return np.asarray(weight / weight.sum())


def _exact(ledger: Ledger, span: Span) -> Floats:
    """Return the metered money, and the requests without a price and with one."""
    amounts = {key[0][1]: each.value for key, each in ledger.sums.over(families.AMOUNTS, [span]).items()}
    requests = sum(each.requests for each in ledger.sums.over(families.OUTCOMES, [span]).values())
    unpriced = amounts.get(families.UNPRICED_AMOUNT, 0.0)
    return np.array([amounts.get("cost_usd", 0.0), unpriced, requests - unpriced])
