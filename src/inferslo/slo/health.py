"""The settings of the alerts that need no objective."""

from dataclasses import dataclass

from inferslo.slo.alerts import Severity
from inferslo.units import MINUTE


@dataclass(frozen=True, slots=True)
class HealthPolicy:
    """A severity of None turns that alert off."""

    no_data_severity: Severity | None = "ticket"
    no_data_after_seconds: int | None = None
    """None waits 10 minutes, or longer where traffic is so sparse that such a gap is usual."""
    stopped_severity: Severity | None = "page"
    refused_severity: Severity | None = "page"
    rejected_severity: Severity | None = "ticket"
    rejected_share: float = 0.05
    rejected_window_seconds: int = 10 * MINUTE
