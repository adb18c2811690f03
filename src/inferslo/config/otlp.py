"""The `otlp:` section: how spans that are sent to the agent become requests."""

from pydantic import Field

from inferslo.config.base import Address, OutcomeWord, Section
from inferslo.config.sources import DefaultLabels, TimeoutAfter


class Otlp(Section):
    grpc_listen: Address | None = None
    """Where to take OTLP over gRPC. OTLP over HTTP is always taken, on the agent's own port."""
    labels: DefaultLabels = Field(default_factory=dict)
    """Values for requests whose span and resource lack them."""
    statuses: dict[str, OutcomeWord] = Field(default_factory=dict)
    """What an `error.type`, an HTTP code or a finish reason means."""
    timeout_after: TimeoutAfter = Field(default_factory=TimeoutAfter)
