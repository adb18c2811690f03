"""Stores which label combinations have a series of their own (a place) under the cardinality limit.

The rest count as `other`. The number of former holders that history still names is bounded too.
"""

import math
import sqlite3
from collections.abc import Sequence
from contextlib import suppress

from msgspec import DecodeError, Struct, msgpack

from inferslo.ledger.series import Series
from inferslo.ledger.sums import DAYS
from inferslo.records import Labels
from inferslo.slo.places import Activity, Places, Traffic, is_other

FORMER_PER_PLACE = 10
"""For each place, so many former holders keep their names in history. The smallest then join `other`."""

_SAVE_MINUTES = 15
"""How stale the stored activity may be. A change of holders is stored at once."""
_HISTORY_MINUTES = 400 * DAYS


class _Stored(Struct):
    """By series number."""

    holders: dict[int, Activity] = {}
    former: dict[int, Activity] = {}


class _Family(Struct):
    places: Places
    former: dict[Labels, Activity]
    """In the order in which they lost their places."""
    saved_minute: int = 0


class StoredPlaces:
    def __init__(self, db: sqlite3.Connection, series: Series) -> None:
        self._db = db
        self._series = series
        self._families: dict[str, _Family] = {}

    def admit(
        self, name: str, keys: Sequence[Labels], traffic: Traffic, limit: int, alike: Sequence[str] = ()
    ) -> list[Labels]:
        """Return `keys`, with `other` for those without a place. `alike` are families of the same keys."""
        if not (len(traffic.codes) and keys[0]):
            self._series.numbers(name, keys if len(traffic.codes) else [])
            return list(keys)
        family = self._families[name] = self._families.get(name) or self._load(name, limit)
        places, minute = family.places, int(traffic.minute[-1])
        places.most = limit
        if len(family.former) > FORMER_PER_PLACE * limit:
            self._merge_smallest(family, minute, [name, *alike])
        admitted = places.admit(keys, traffic)
        for key in [*places.entered, *places.left]:
            family.former.pop(key, None)
        family.former |= {key: was for key, was in places.left.items() if key not in places.holders}
        if places.entered or places.left or abs(minute - family.saved_minute) >= _SAVE_MINUTES:
            self._series.numbers(name, places.entered)
            self._save(name, family)
            family.saved_minute = minute
        return admitted

    def unlisted(self, name: str, limit: int) -> list[Labels]:
        """Return the former holders that /metrics leaves out: all but the latest `limit`."""
        if name not in self._families and self._series.find(name):
            self._families[name] = self._load(name, limit)
        return list(self._families[name].former)[:-limit] if name in self._families else []

    def still_listed(self, name: str) -> set[Labels] | None:
        """Return the labels that /metrics shows, or None if the last batch did not change them."""
        family = self._families.get(name)
        if not family or not family.places.left or len(family.former) <= family.places.most:
            return None
        return {*family.places.holders, *list(family.former)[-family.places.most :]}

    def forget(self) -> None:
        """Drop what is cached, because a rollback may have taken it back."""
        self._families.clear()

    def _load(self, name: str, limit: int) -> _Family:
        labels, places = self._series.family(name).labels, Places(limit)
        # With nothing stored, every name keeps its place until it is idle, and is merged last.
        stored = _Stored({number: Activity(total=math.inf) for number in labels})
        if row := self._db.execute("SELECT value FROM notes WHERE name = ?", (f"places:{name}",)).fetchone():
            with suppress(DecodeError):
                stored = msgpack.decode(row[0], type=_Stored)
        places.holders, former = (
            {labels[n]: one for n, one in part.items() if n in labels and not is_other(labels[n])}
            for part in (stored.holders, stored.former)
        )
        return _Family(places, former)

    def _save(self, name: str, family: _Family) -> None:
        ids = self._series.family(name).ids
        holders, former = (
            {ids[k]: a for k, a in part.items()} for part in (family.places.holders, family.former)
        )
        stored = msgpack.encode(_Stored(holders, former))
        self._db.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", (f"places:{name}", stored))

    def _merge_smallest(self, family: _Family, minute: int, names: Sequence[str]) -> None:
        """Make room for as many again as there are places. The latest to leave may soon be back."""
        former, limit = family.former, family.places.most
        order = sorted(
            list(former)[:-limit],
            key=lambda k: (minute - former[k].minute < _HISTORY_MINUTES, former[k].total),
        )
        last_minute = max(
            minute, *(one.minute for one in (*former.values(), *family.places.holders.values()))
        )
        merged = set(order[: len(order) - (FORMER_PER_PLACE - 2) * limit])
        family.former = {key: one for key, one in former.items() if key not in merged}
        for name in names:
            self._series.merge_into_other(name, merged, last_minute)
