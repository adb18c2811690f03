"""Who may use the agent's routes."""

from typing import Any

from inferslo.config.schema import Config


def tls_options(config: Config) -> dict[str, Any]:
    """Return uvicorn's settings for TLS."""
    return {}
