"""A small model of a batching server."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class Server:
    """Serves up to `slots` requests at once, first come first served, a token each per step."""

    slots: int
    step_seconds: float
