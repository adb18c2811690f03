"""A part's own memory, kept in the ledger as JSON."""

from contextlib import suppress
from typing import Generic, TypeVar

import msgspec

from inferslo.agent.protocols import Storage

Value = TypeVar("Value")


class Note(Generic[Value]):
    def __init__(self, storage: Storage, owner: object, name: str, kind: type[Value]) -> None:
        """A `kind` that is made without arguments holds nothing, and is not worth storing."""
        self._storage, self._owner, self._name, self._kind = storage, owner, name, kind
        self._stored = storage.ledger.kv.get(name) or msgspec.json.encode(kind())

    def read(self) -> Value | None:
        """Return None if there is none, or for what another release stored, which has to be learned anew."""
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(self._storage.ledger.kv.get(self._name) or b"", type=self._kind)
        return None

    def save(self, value: Value) -> None:
        """Store it if it has changed. A ledger that cannot be written raises nothing, so call again later."""
        if (encoded := msgspec.json.encode(value)) != self._stored:
            with self._storage.log_errors(self._owner):
                with self._storage.transaction():
                    self._storage.ledger.kv.set(self._name, encoded)
                self._stored = encoded

    def rewrite(self, value: Value) -> None:
        """Store it in a ledger that may have been replaced. Call it inside a transaction."""
        self._storage.ledger.kv.set(self._name, msgspec.json.encode(value))
