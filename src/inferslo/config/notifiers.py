"""The `notifiers:` section."""

from inferslo.config.base import Section


class Notifier(Section):
    pass
