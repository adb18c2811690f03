"""Why requests are bad: `diagnose` compares them with the service's own healthy ones."""

from inferslo.advice.diagnosis.findings import diagnose
from inferslo.advice.diagnosis.machine import TELEMETRY

__all__ = ["TELEMETRY", "diagnose"]
