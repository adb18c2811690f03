"""Which module serves which kind of notifier. A new receiver is one line here."""

from importlib import import_module

from inferslo.config.notifiers import named
from inferslo.exporters.announcement import Announcer
from inferslo.exporters.notifiers.receiver import Receiver

# By name, so that sentry-sdk is imported only if it is wanted.
_CLASSES = {"slack": "Slack", "pagerduty": "PagerDuty", "webhook": "Webhook", "sentry": "Sentry"}


def receivers(announcer: Announcer) -> list[Receiver]:
    """Return the configured receivers. No secret has been read yet."""
    found = []
    for name, settings in named(announcer.config.notifiers).items():
        module = import_module(f"{__package__}.{settings.kind}")
        found.append(getattr(module, _CLASSES[settings.kind])(name, settings, announcer))
    return found
