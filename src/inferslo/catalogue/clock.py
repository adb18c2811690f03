"""The clock"""

from inferslo.catalogue import Spec

STEPS = Spec(
    "inferslo_clock_steps_total",
    "counter",
    ("direction",),
    "Times that the machine's clock jumped forward or back by 2 seconds or more.",
)
