"""The `servers:` section: model servers whose own metrics the agent reads."""

from collections.abc import Sequence
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, model_validator

from inferslo.config.base import FaultInsideError, HttpUrl, Seconds, Section
from inferslo.config.choices import Name
from inferslo.config.secrets import Secret
from inferslo.units import MINUTE

ServerKind = Literal["vllm", "sglang", "tgi", "llama-server", "triton"]


def _at_least_a_second(seconds: float) -> float:
    if seconds < 1:
        raise ValueError("is under a second; write 1s or more")
    return seconds


def _above_zero(seconds: float) -> float:
    if not seconds:
        raise ValueError("nothing can answer in no time; write a duration such as 5s")
    return seconds


Period = Annotated[Seconds, AfterValidator(_at_least_a_second)]
Timeout = Annotated[Seconds, AfterValidator(_above_zero)]
HungAfter = Annotated[Period | None, BeforeValidator(lambda value: None if value == "off" else value)]
"""None, written `off`, never pages."""


class Addressed(Section):
    """An entry for which a bare URL may stand."""

    url: HttpUrl
    name: Name | None = None
    """Names it in metrics and alerts. By default the URL's host and port."""

    @model_validator(mode="before")
    @classmethod
    def _bare_url(cls, value: object) -> object:
        return {"url": value} if isinstance(value, str) else value

    @property
    def address(self) -> str:
        """The host and port as written, without any credentials."""
        return urlsplit(self.url).netloc.rpartition("@")[2]

    @property
    def label(self) -> str:
        return self.name or self.address


def check_labels(entries: Sequence[Addressed]) -> None:
    labels = [entry.label for entry in entries]
    for index, label in enumerate(labels):
        if label in labels[:index]:
            raise FaultInsideError(f"two are named {label}; give each its own `name`", index)


class Server(Addressed):
    kind: ServerKind | None = None
    """Detected unless given."""
    token: Secret | None = None
    interval: Period = 5
    timeout: Timeout = 5
    hung_after: HungAfter = MINUTE
    """How long it may show no progress with work to do, or leave its metrics page unanswered."""
    longest_request: Period = 10 * MINUTE
    """Takes the place of `hung_after` where progress within a request cannot be seen."""
