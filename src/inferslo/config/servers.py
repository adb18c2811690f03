"""The `servers:` section."""

from inferslo.config.base import Section


class Server(Section):
    pass
