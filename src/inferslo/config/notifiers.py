"""The `notifiers:` section: the services that the agent tells of its alerts itself."""

from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from inferslo.config.base import Section, WholeMinutes, as_list
from inferslo.config.secrets import Secret, UrlOrSecret
from inferslo.slo.alerts import Severity
from inferslo.units import MINUTE

_COMMON = ("kind", "name", "severities", "url")
_NEEDED = {
    "slack": ("url",),
    "pagerduty": ("routing_key",),
    "webhook": ("url", "signing_secret"),
    "sentry": ("dsn",),
}
_OPTIONAL = {"sentry": ("environment", "failed_requests", "interval")}


class Notifier(Section):
    kind: Literal["slack", "pagerduty", "webhook", "sentry"]
    name: str | None = Field(default=None, min_length=1, max_length=100)
    """Names it in logs and metrics. By default its kind: `slack`, then `slack-2`."""
    severities: Annotated[tuple[Severity, ...], BeforeValidator(as_list)] | None = None
    """Which alerts it gets. By default PagerDuty gets pages, and the others get both."""
    url: UrlOrSecret | None = None
    """Where to post. For PagerDuty and Sentry it replaces the usual address."""
    routing_key: Secret | None = None
    """PagerDuty's Events API v2 key."""
    signing_secret: Secret | None = None
    """Signs a webhook's requests."""
    dsn: Secret | None = None
    """The Sentry project's DSN."""
    environment: str | None = Field(default=None, min_length=1, max_length=64)
    """For Sentry. By default SENTRY_ENVIRONMENT, or else `production`."""
    failed_requests: bool = True
    """Whether Sentry hears of failed requests."""
    interval: WholeMinutes = 10 * MINUTE
    """The least time between two events in one Sentry issue."""

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        keys = dict.fromkeys((*_COMMON, *_NEEDED[self.kind], *_OPTIONAL.get(self.kind, ())))
        if foreign := sorted(self.model_fields_set - keys.keys()):
            raise ValueError(f"a {self.kind} notifier has no {foreign[0]}; its keys are {', '.join(keys)}")
        for key in _NEEDED[self.kind]:
            if getattr(self, key) is None:
                raise ValueError(f"{key} is missing; add `{key}: {{env: NAME}}` or `{key}: {{file: PATH}}`")
        if self.kind == "slack" and isinstance(self.url, str):
            raise ValueError("a Slack URL is a secret; write `url: {env: NAME}` or `url: {file: PATH}`")
        if self.severities == () and self.kind != "sentry":
            raise ValueError("with no severities it would get nothing; list page, ticket or both")
        return self

    @property
    def routed(self) -> tuple[Severity, ...]:
        if self.severities is not None:
            return self.severities
        return ("page",) if self.kind == "pagerduty" else ("page", "ticket")


def named(notifiers: Sequence[Notifier]) -> dict[str, Notifier]:
    """Return the notifiers by name, making one up for each that has none."""
    given = [notifier.name for notifier in notifiers]
    found: dict[str, Notifier] = {}
    for notifier in notifiers:
        usual = (notifier.kind, *(f"{notifier.kind}-{n + 2}" for n in range(len(notifiers))))
        found[notifier.name or next(n for n in usual if n not in found and n not in given)] = notifier
    return found
