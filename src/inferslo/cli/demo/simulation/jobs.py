"""A request on its way through a server, and what a degraded mode may do with it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import inf, nan


@dataclass(frozen=True, slots=True, kw_only=True)
class Handling:
    """A degraded mode's decision. The request is marked `degraded` only if this makes a difference to it."""

    max_output_tokens: int | None = None
    model: str = ""
    provider: str = ""
    """Send it to the first server with this model and provider. Empty matches any."""
    concurrency: int | None = None
    """Hold it back while this many requests are in flight on its server. The time counts as queue wait."""
    lane: str = ""
    """Count only the requests of this lane towards `concurrency`, instead of all."""
    max_hold_seconds: float = inf
    """Refuse it as overloaded once it has been held for this long."""


@dataclass(slots=True, eq=False)
class Job:
    """A hook may read the first four fields."""

    arrived_at: float
    input_tokens: int
    output_tokens: int
    labels: Mapping[str, str]
    traffic: int
    number: int
    luck: float
    """Uniform from 0 to 1, drawn on arrival, so that a hook does not change who is unlucky."""
    started_at: float = nan
    first_token_at: float = nan
    generated: float = 0.0
    """Tokens made before it was last preempted."""
    first_step: float = 0.0
    degraded: bool = False
    cold: bool = False
    done: bool = False


Hook = Callable[[Job], Handling | None]
"""Called as each request arrives. None is normal service."""
