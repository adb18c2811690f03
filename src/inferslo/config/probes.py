"""The `probes:` section."""

from inferslo.config.base import Section


class Probe(Section):
    pass
