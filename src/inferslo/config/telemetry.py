"""The `telemetry:` section."""

from inferslo.config.base import Section


class Telemetry(Section):
    pass
