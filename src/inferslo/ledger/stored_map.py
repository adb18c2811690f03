"""A dictionary that commits with the ledger's transactions, for what is held back to be joined."""

import os
from collections.abc import Mapping
from itertools import islice
from typing import Any, Generic, TypeVar

import msgspec

from inferslo.ledger.store import Ledger

Value = TypeVar("Value")

_SLACK_ENTRIES = 1000


class StoredMap(Generic[Value]):
    """Call `load`, change it through the methods, and call `save`, all in one transaction.

    Each save appends its changes under one key, so it costs what changed and not what is held. Values are
    stored by field name: add fields with defaults, and never change what one means. Without a ledger it
    lives in memory alone.
    """

    def __init__(self, ledger: Ledger | None, name: str, value_type: Any) -> None:
        self.entries: dict[str, Value] = {}
        """Oldest first."""
        self._ledger, self._name = ledger, f"held:{name}"
        self._decode = msgspec.msgpack.Decoder(dict[str, value_type | None]).decode
        self._changes: dict[str, Value | None] = {}
        self._version: bytes | None = None
        """The stored version that `entries` matches, or None if it has unsaved changes."""
        self._parts = self._logged = 0

    def load(self) -> bool:
        """Reload if the ledger differs, as at start-up or after a rollback. Return whether it did."""
        if self._ledger is None or (version := self._ledger.kv.get(self._name) or b"") == self._version:
            return False
        parts = list(map(self._decode, self._ledger.kv.get_under(self._name)))
        merged = {key: value for part in parts for key, value in part.items()}
        self.entries = {key: value for key, value in merged.items() if value is not None}
        self._changes, self._version = {}, version
        self._parts, self._logged = len(parts), sum(map(len, parts))
        return True

    def update(self, entries: Mapping[str, Value]) -> None:
        if entries:
            self._version = None
            self.entries.update(entries)
            if self._ledger:
                self._changes.update(entries)

    def pop(self, key: str) -> Value:
        self._version = None
        if self._ledger:
            self._changes[key] = None
        return self.entries.pop(key)

    def keep_newest(self, count: int) -> None:
        """Forget the rest. That is not written down, so a `load` may bring some of them back."""
        if len(self.entries) > count:
            self.entries = dict(islice(self.entries.items(), len(self.entries) - count * 3 // 4, None))

    def save(self) -> None:
        if self._ledger is None or not self._changes:
            return
        part: Mapping[str, Value | None] = self._changes
        if self._logged + len(part) > 2 * len(self.entries) + _SLACK_ENTRIES or not self.entries:
            self._ledger.kv.delete_under(self._name)
            part, self._parts, self._logged = self.entries, 0, 0
        version = os.urandom(8)
        self._ledger.kv.set(f"{self._name}/{self._parts:09d}", msgspec.msgpack.encode(part))
        self._ledger.kv.set(self._name, version)
        self._parts, self._logged = self._parts + 1, self._logged + len(part)
        self._changes, self._version = {}, version
