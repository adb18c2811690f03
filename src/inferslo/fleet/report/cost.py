"""What the fleet cost, from the agents' counters."""

from inferslo.catalogue import Spec
from inferslo.catalogue.cost import FAILED, HARDWARE, METERED, UNPRICED
from inferslo.fleet.report.growth import Fleet
from inferslo.reports.cost import Cost

_NANODOLLARS = 10**9


def cost_of(fleet: Fleet, start: float, requests: int) -> Cost:
    """The counters do not say which requests hardware served, so what depends on that stays unknown."""

    def usd(spec: Spec) -> float | None:
        grown = fleet.growth(spec, (), start, scale=_NANODOLLARS)
        return grown.total() / _NANODOLLARS if grown else None

    metered, hardware = usd(METERED), usd(HARDWARE)
    unpriced = fleet.growth(UNPRICED, (), start).total()
    if hardware is None and (metered is None or (not metered and unpriced >= requests)):
        return Cost(usd=None, unpriced_requests=requests)
    total, priced = round((metered or 0) + (hardware or 0), 9), requests - unpriced
    return Cost(
        usd=total,
        unpriced_requests=unpriced,
        metered_usd=metered,
        hardware_usd=hardware,
        failed_usd=(usd(FAILED) or 0.0) if hardware is None else None,
        usd_per_thousand_requests=round(total * 1000 / priced, 9) if priced > 0 else None,
    )
