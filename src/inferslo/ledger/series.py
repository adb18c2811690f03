"""Numbers for families and their label combinations, which every other table refers to."""

import json
import sqlite3
from collections.abc import Container, Mapping, Sequence, Set

import numpy as np
from msgspec import Struct

from inferslo.ledger.database import DamageError
from inferslo.records import OTHER, Ints, Labels

_REUSE_FROM = 2**21
"""A breakdown has room for twice as many series numbers."""


class Family(Struct):
    id: int
    ids: dict[Labels, int] = {}
    """In the order first seen."""
    labels: dict[int, Labels] = {}


class Series:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._families: dict[str, Family] = {}
        self._merged: dict[str, dict[int, int]] = {}
        self._next_number: int | None = None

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

    def merge_into_other(self, name: str, groups: Set[Labels], last_minute: int) -> None:
        """Have every series with one of these groups' labels read as `other` in their place.

        No sum is rewritten. The series' row moves to the negative of its family, and points to the new
        series until everything up to `last_minute` has expired.
        """
        if not (groups and (family := self.find(name))):
            return
        names = {label for label, _ in next(iter(groups))}
        found = [key for key in family.ids if part_of(key, names) in groups]
        others = [tuple((label, OTHER if label in names else value) for label, value in key) for key in found]
        for key, target in zip(found, self.numbers(name, others).tolist(), strict=True):
            del family.labels[number := family.ids.pop(key)]
            row = -family.id, json.dumps([last_minute, number, target]), number
            self._db.execute("UPDATE series SET family = ?, labels = ? WHERE id = ?", row)
        self._merged.pop(name, None)

    def merged(self, name: str) -> Mapping[int, int]:
        """Return the numbers that stored rows may still have, each with the series that it is now part of."""
        if name not in self._merged and (family := self.find(name)):
            query = "SELECT id, json_extract(labels, '$[2]') FROM series WHERE family = ?"
            self._merged[name] = dict(self._db.execute(query, (-family.id,)))
        return self._merged.get(name, {})

    def drop(self, name: str, keys: Sequence[Labels]) -> None:
        """Nothing may refer to their numbers, which will be used again."""
        family = self.family(name)
        for key in keys:
            del family.labels[number := family.ids.pop(key)]
            self._db.execute("DELETE FROM series WHERE id = ?", (number,))

    def expire(self, before_minute: int) -> None:
        query = "DELETE FROM series WHERE family < 0 AND json_extract(labels, '$[0]') < ?"
        self._db.execute(query, (before_minute,))
        self._merged.clear()

    def forget(self) -> None:
        """Drop what is cached, because a rollback may have taken it back."""
        self._families.clear()
        self._merged.clear()
        self._next_number = None

    def _add(self, family: Family, keys: Sequence[Labels]) -> None:
        numbered = list(zip(self._free_numbers(len(keys)), keys, strict=True))
        rows = [(number, family.id, json.dumps(key)) for number, key in numbered]
        self._db.executemany("INSERT INTO series VALUES (?, ?, ?)", rows)
        for number, key in numbered:
            _remember(family, number, key)

    def _free_numbers(self, count: int) -> list[int]:
        """Count upwards. After years of changing labels, go round again for those that were freed."""
        number = self._next_number or self._db.execute("SELECT max(id) + 1 FROM series").fetchone()[0]
        number = number if number and number < _REUSE_FROM else 1
        free: list[int] = []
        for (taken,) in self._db.execute("SELECT id FROM series WHERE id >= ? ORDER BY id", (number,)):
            free += range(number, taken)[: count - len(free)]
            number = taken + 1
            if len(free) == count:
                break
        free += range(number, number + count - len(free))
        self._next_number = free[-1] + 1
        return free


def part_of(key: Labels, names: Container[str]) -> Labels:
    return tuple(pair for pair in key if pair[0] in names)


def _labels(text: str) -> Labels:
    try:
        return tuple((label, value) for label, value in json.loads(text))
    except (ValueError, TypeError):
        raise DamageError("some of its labels cannot be decoded") from None


def _remember(family: Family, number: int, key: Labels) -> None:
    family.ids[key] = number
    family.labels[number] = key
