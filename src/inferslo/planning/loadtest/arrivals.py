"""When requests are due."""

import random
from collections.abc import Iterator


def poisson_arrivals(per_second: float, seconds: float, seed: int | str = 0) -> list[float]:
    """Return the offsets, in order, of independent arrivals over a span. The seed decides them."""
    return list(_arrivals(per_second, seconds, random.Random(seed)))


def _arrivals(per_second: float, seconds: float, chance: random.Random) -> Iterator[float]:
    moment = 0.0
    while (moment := moment + chance.expovariate(per_second)) < seconds:
        yield moment
