"""The HTTP calls in an access log that are not inference."""

from inferslo.instrument.routes import is_housekeeping

__all__ = ["is_housekeeping", "route_of"]


def route_of(method: str, path: str, status: object) -> str | None:
    """Return the path, unless it is a scanner's guess: those would crowd out the real routes."""
    return None if method != "POST" and status in ("404", 404) else path
