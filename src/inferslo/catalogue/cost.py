"""Cost

In US dollars. Metered and hardware costs add up to the whole, over any number of agents, provided that each
lists only its own hardware.
"""

from inferslo.catalogue import Spec

_SCOPE = ("route", "model")
_HARDWARE = ("hardware",)

METERED = Spec(
    "inferslo_metered_cost_usd_total",
    "counter",
    _SCOPE,
    "What requests cost by their own line, your prices or a provider's, whatever their outcome.",
)
FAILED = Spec(
    "inferslo_failed_cost_usd_total",
    "counter",
    _SCOPE,
    "The part of metered cost that went on failed requests.",
)
UNPRICED = Spec(
    "inferslo_unpriced_requests_total", "counter", _SCOPE, "Requests whose cost is unknown, and so in no sum."
)
HARDWARE = Spec(
    "inferslo_hardware_cost_usd_total", "counter", _HARDWARE, "What hardware has cost, idle time included."
)
HARDWARE_PRICE = Spec(
    "inferslo_hardware_usd_per_hour", "gauge", _HARDWARE, "Its price, with every machine and overhead."
)
HARDWARE_BUSY = Spec(
    "inferslo_hardware_busy_seconds_total", "counter", _HARDWARE, "Time when it had a request in flight."
)
