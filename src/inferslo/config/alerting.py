"""The `alerting:` section: where alerts go, what they carry, and the alerts that need no objective."""

import re
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field

from inferslo.config.base import HttpUrl, Section, Share, WholeMinutes, as_list
from inferslo.config.choices import SeverityOrOff, unless_off
from inferslo.config.secrets import Secret, UrlOrSecret
from inferslo.slo.health import HealthPolicy

_DEFAULT = HealthPolicy()
_OWN_LABELS = ("alertname", "severity", "service", "objective", "group", "trigger")


def _label_name(name: str) -> str:
    if not re.fullmatch(r"[a-zA-Z_][a-zA-Z0-9_]*", name) or name.startswith("__"):
        raise ValueError("Alertmanager refuses this label name; use letters, digits and underscores")
    if name in _OWN_LABELS:
        raise ValueError(f"the agent sets {name} itself; choose another name")
    return name


def _named(url: str) -> str:
    parts = urlsplit(url)
    return f"alertmanager {parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"


class NoData(Section):
    severity: SeverityOrOff = "ticket"
    after: WholeMinutes | None = None
    """By default 10 minutes, or longer where such gaps are usual."""


class Paging(Section):
    severity: SeverityOrOff = "page"


class RejectedLines(Section):
    severity: SeverityOrOff = "ticket"
    share: Share = _DEFAULT.rejected_share
    window: WholeMinutes = _DEFAULT.rejected_window_seconds


class AdviceAlerts(Section):
    severity: SeverityOrOff = "ticket"


class Alerting(Section):
    alertmanager: Annotated[tuple[UrlOrSecret, ...], BeforeValidator(as_list)] = ()
    """Every instance of the cluster, not a load balancer in front of them."""
    labels: dict[Annotated[str, AfterValidator(_label_name)], str] = Field(default_factory=dict)
    """Added to every alert."""
    external_url: HttpUrl | None = None
    """Where people reach this agent, for the links in alerts."""
    runbook_url: HttpUrl | None = None
    """Replaces the runbooks that the agent serves. `{kind}` stands for the alert's kind."""
    no_data: NoData = Field(default_factory=NoData)
    traffic_stopped: Paging | None = None
    """Unless it is set, it pages where `no_data` is not off."""
    requests_refused: Paging = Field(default_factory=Paging)
    rejected_lines: RejectedLines = Field(default_factory=RejectedLines)
    advice: AdviceAlerts = Field(default_factory=AdviceAlerts)
    """How a recommended degraded mode is announced."""

    def alertmanagers(self) -> dict[str | Secret, str]:
        """Return each instance once, with a name that shows no credential and no part of a secret."""
        names: dict[str | Secret, str] = {}
        for index, url in enumerate(self.alertmanager):
            names.setdefault(url, f"alertmanager[{index}]" if isinstance(url, Secret) else _named(url))
        return names

    def health(self) -> HealthPolicy:
        silent, rejected = self.no_data, self.rejected_lines
        stopped = self.traffic_stopped or Paging(severity="off" if silent.severity == "off" else "page")
        return HealthPolicy(
            no_data_severity=unless_off(silent.severity),
            no_data_after_seconds=None if silent.after is None else int(silent.after),
            stopped_severity=unless_off(stopped.severity),
            refused_severity=unless_off(self.requests_refused.severity),
            rejected_severity=unless_off(rejected.severity),
            rejected_share=rejected.share,
            rejected_window_seconds=int(rejected.window),
        )
