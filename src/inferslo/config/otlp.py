"""The `otlp:` section: how spans that are sent to the agent become requests."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from inferslo.config.base import Address, OutcomeWord, Section, as_list
from inferslo.config.sources import DefaultLabels, TimeoutAfter


class Otlp(Section):
    grpc_listen: Address | None = None
    """Where to take OTLP over gRPC. OTLP over HTTP is always taken, on the agent's own port."""
    labels: DefaultLabels = Field(default_factory=dict)
    """Values for requests whose span and resource lack them."""
    senders: Annotated[tuple[str, ...], BeforeValidator(as_list)] = ()
    """The `service.name`s whose spans are counted. By default, each call's outermost sender's are."""
    statuses: dict[str, OutcomeWord] = Field(default_factory=dict)
    """What an `error.type`, an HTTP code or a finish reason means."""
    timeout_after: TimeoutAfter = Field(default_factory=TimeoutAfter)
