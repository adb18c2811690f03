"""Taking a few known keys from a JSON line without building the rest, which may be a whole prompt."""

from typing import Generic, TypeVar

import msgspec

from inferslo.collector.formats.json_lines import parse_object

Record = TypeVar("Record", bound=msgspec.Struct)


class Picker(Generic[Record]):
    def __init__(self, kind: type[Record]) -> None:
        self._kind = kind
        self._decode = msgspec.json.Decoder(kind).decode

    def pick(self, line: str | bytes) -> Record | None:
        """Return None unless the line holds one whole object, perhaps after a prefix, of this kind."""
        try:
            return self._decode(line)
        except (ValueError, RecursionError):
            record = parse_object(line if isinstance(line, str) else line.decode(errors="replace"))
        try:
            return msgspec.convert(record, self._kind)
        except (ValueError, RecursionError):
            return None
