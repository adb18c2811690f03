"""The `limits:` section: the bounds that keep the agent small whatever it is fed."""

from pydantic import Field

from inferslo.config.base import Bytes, Seconds, Section
from inferslo.units import MINUTE


class Limits(Section):
    line_size: Bytes = Field(default=16 * 2**20, ge=1024)
    body_size: Bytes = Field(default=32 * 2**20, ge=1024)
    json_depth: int = Field(default=100, ge=2, le=500)
    label_length: int = Field(default=200, ge=8)
    combinations: int = Field(default=500, ge=1, le=100_000)
    """Route and model combinations, and groups per objective, before the rest fold into `other`."""
    histogram_combinations: int = Field(default=50, ge=0)
    clock_skew: Seconds = 5 * MINUTE
