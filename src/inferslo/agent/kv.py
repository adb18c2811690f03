"""A feature's own memory, kept in the ledger as JSON."""

from contextlib import suppress
from typing import Generic, TypeVar

import msgspec

from inferslo.agent.engine import Engine
from inferslo.agent.feature import Feature

Value = TypeVar("Value")


class Note(Generic[Value]):
    def __init__(self, engine: Engine, owner: Feature, name: str, kind: type[Value]) -> None:
        """A `kind` that is made without arguments holds nothing, and is not worth storing."""
        self._engine, self._owner, self._name, self._kind = engine, owner, name, kind
        self._stored = engine.ledger.kv.get(name) or msgspec.json.encode(kind())

    def read(self) -> Value | None:
        """Return None if there is none, or for what another release stored, which has to be learned anew."""
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(self._engine.ledger.kv.get(self._name) or b"", type=self._kind)
        return None

    def save(self, value: Value) -> None:
        """Store it if it has changed. A ledger that cannot be written raises nothing, so call again later."""
        if (encoded := msgspec.json.encode(value)) != self._stored:
            with self._engine.log_errors(self._owner):
                with self._engine.transaction():
                    self._engine.ledger.kv.set(self._name, encoded)
                self._stored = encoded

    def hand_over(self, value: Value) -> None:
        """Store it in a ledger that may have been replaced. Call it inside a transaction."""
        self._engine.ledger.kv.set(self._name, msgspec.json.encode(value))
