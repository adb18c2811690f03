"""The report on a whole fleet, from the agents' own metrics in Prometheus. It needs no recording rule."""

from inferslo.fleet.report.build import NOTICE, fleet_report

__all__ = ["NOTICE", "fleet_report"]
