"""The spend alerts that a filled ledger would have raised."""

from inferslo.ledger.profile import Profile
from inferslo.ledger.store import Ledger
from inferslo.slo.alerts import Alert


def spend_alerts(ledger: Ledger, profile: Profile, start: float, end: float) -> list[Alert]:
    return []
