"""Finds each receiver's stored queue after a restart, however the configuration was rearranged."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace

from inferslo.ledger.outbox import UNCLAIMED_SECONDS, Addressee, Notice, Outbox
from inferslo.units import format_count, format_duration, printable

_MATCH_KEYS: tuple[Callable[[Addressee], object], ...] = (
    lambda addressee: addressee,
    lambda addressee: (addressee.type, addressee.destination),  # Renamed, or unnamed and reordered.
    lambda addressee: (addressee.type, addressee.name),  # Given a new secret.
)

log = logging.getLogger(__name__)


def claim(outbox: Outbox, addressees: Sequence[Addressee], now: float) -> dict[Addressee, list[Notice]]:
    """Take the receivers' notices out of the outbox. Store them again in the same transaction."""
    stored = outbox.read()
    claimed: dict[Addressee, list[Notice]] = {}
    for likeness in _MATCH_KEYS:
        for new in addressees:
            old = next((old for old in stored if likeness(old) == likeness(new)), None)
            if old is not None and new not in claimed:
                outbox.clear(old)
                notices = stored.pop(old)
                claimed[new] = (
                    notices if old.destination == new.destination else list(map(_unannounced, notices))
                )
    for old, notices in stored.items():
        if outbox.abandon(old, now):
            log.warning(
                "the notifier %s is no longer configured, and was still owed %s; put it back within %s, "
                "or close its open alerts by hand",
                printable(old.name),
                format_count(len(notices), "notification"),
                format_duration(UNCLAIMED_SECONDS),
            )
    return claimed


def _unannounced(notice: Notice) -> Notice:
    """Queue the open alerts again: a new secret may lead to people who have not been told of them."""
    is_open = notice.alert is not None and notice.alert.ended_at is None
    return replace(notice, announced=False, due=True) if is_open else notice
