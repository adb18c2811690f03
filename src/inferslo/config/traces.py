"""The `traces:` section."""

from inferslo.config.base import Section


class Traces(Section):
    pass
