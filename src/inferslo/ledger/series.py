"""Numbers for families and their label combinations, which every other table refers to."""

import json
import sqlite3
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from inferslo.ledger.database import DamageError
from inferslo.records import OTHER, Ints, Labels


class Family(Struct):
    id: int
    ids: dict[Labels, int] = {}
    """In the order first seen."""
    labels: dict[int, Labels] = {}


class Series:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._families: dict[str, Family] = {}

    def find(self, name: str) -> Family | None:
        if name not in self._families:
            row = self._db.execute("SELECT id FROM families WHERE name = ?", (name,)).fetchone()
            if row is None:
                return None
            family = Family(row[0])
            for number, text in self._db.execute(
                "SELECT id, labels FROM series WHERE family = ? ORDER BY id", row
            ):
                _remember(family, number, _labels(text))
            self._families[name] = family
        return self._families[name]

    def family(self, name: str) -> Family:
        """Return a family, creating it if need be."""
        if (found := self.find(name)) is not None:
            return found
        (number,) = self._db.execute(
            "INSERT INTO families (name) VALUES (?) RETURNING id", (name,)
        ).fetchone()
        return self._families.setdefault(name, Family(number))

    def numbers(self, name: str, keys: Sequence[Labels]) -> Ints:
        """Return each key's number, giving new keys one."""
        family = self.family(name)
        if None in (numbers := list(map(family.ids.get, keys))):
            self._add(family, [key for key in dict.fromkeys(keys) if key not in family.ids])
            numbers = list(map(family.ids.get, keys))
        return np.array(numbers, dtype=np.int64)

    def admit(self, name: str, keys: Sequence[Labels], codes: Ints, most: int) -> list[Labels]:
        """Return `keys`, with `other` in place of those that the family has no room for.

        Only keys that `codes` refers to take up room.
        """
        family = self.family(name)
        admitted = list(keys)
        if all(key in family.ids for key in keys):
            return admitted
        new: dict[Labels, None] = {}
        for code in np.flatnonzero(np.bincount(codes, minlength=1)).tolist():
            key = keys[code]
            if key not in family.ids and key not in new:
                if len(family.ids) + len(new) < most:
                    new[key] = None
                else:
                    admitted[code] = tuple((label, OTHER) for label, _ in key)
        if new:
            self._add(family, list(new))
        return admitted

    def forget(self) -> None:
        """Drop what is cached, because a rollback may have taken it back."""
        self._families.clear()

    def _add(self, family: Family, keys: Sequence[Labels]) -> None:
        (last,) = self._db.execute("SELECT coalesce(max(id), 0) FROM series").fetchone()
        rows = [(number, family.id, json.dumps(key)) for number, key in enumerate(keys, last + 1)]
        self._db.executemany("INSERT INTO series VALUES (?, ?, ?)", rows)
        for number, key in enumerate(keys, last + 1):
            _remember(family, number, key)


def _labels(text: str) -> Labels:
    try:
        return tuple((label, value) for label, value in json.loads(text))
    except (ValueError, TypeError):
        raise DamageError("some of its labels cannot be decoded") from None


def _remember(family: Family, number: int, key: Labels) -> None:
    family.ids[key] = number
    family.labels[number] = key
