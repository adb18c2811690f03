"""Notifiers

`receiver` names a notifier or an Alertmanager. Its deliveries are counted in `inferslo_notifications_total`.
"""

from inferslo.catalogue import Spec

QUEUED = Spec("inferslo_notifications_queued", "gauge", ("receiver",), "Notifications waiting to be sent.")
DROPPED = Spec(
    "inferslo_notifications_dropped_total",
    "counter",
    ("receiver", "reason"),
    "Notifications given up on, because the receiver refused them or because of queue_full.",
)
