"""The `otlp:` section."""

from inferslo.config.base import Section


class Otlp(Section):
    pass
