"""What a telemetry source is, and how it says that it failed."""

from collections.abc import Sequence
from typing import Protocol

from inferslo.records import Sample

LARGEST_FIGURE = 2.0**64
"""No counter or gauge reaches more, and a few larger ones would add up to infinity."""


class TelemetryError(Exception):
    """A source could not be read. The text is logged, so it holds no credential and none of the reply."""

    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(f"{cause}; {fix}")
        self.cause = cause
        self.fix = fix


class NothingToReadError(TelemetryError):
    """The machine lacks what the source reads, such as a GPU. That is normal, and no error is counted."""


class DriverHangError(TelemetryError):
    """A call to the GPU's driver did not return."""


class TelemetrySource(Protocol):
    @property
    def name(self) -> str:
        """The `source` label: unique, and without credentials."""

    @property
    def interval_seconds(self) -> float: ...

    def read(self, now: float) -> Sequence[Sample]:
        """Return samples of metrics in the catalogue, or raise TelemetryError. It may block for a while.

        Counters are running totals, and a series' first value is only a baseline: to have that counted
        too, put a 0 before it. Of two samples of one series, /metrics shows the later.
        """

    def close(self) -> None:
        """Free what the source holds. Another thread may still be in `read`."""
