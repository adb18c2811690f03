"""Which module serves which kind of notifier. A new receiver is one line here."""

from importlib import import_module

from inferslo.config.notifiers import named
from inferslo.exporters.announcement import Announcer
from inferslo.exporters.notifiers.alertmanager import Alertmanager
from inferslo.exporters.notifiers.receiver import BaseReceiver

# By name, so that sentry-sdk is imported only if it is wanted.
_CLASSES = {"slack": "Slack", "pagerduty": "PagerDuty", "webhook": "Webhook", "sentry": "Sentry"}


def receivers(announcer: Announcer) -> list[BaseReceiver]:
    """Return the notifiers, and then the Alertmanagers. No secret has been read yet."""
    found = []
    for name, settings in named(announcer.config.notifiers).items():
        module = import_module(f"{__package__}.{settings.kind}")
        found.append(getattr(module, _CLASSES[settings.kind])(name, settings, announcer))
    instances = announcer.config.alerting.alertmanagers().items()
    return [*found, *(Alertmanager(name, url, announcer) for url, name in instances)]
