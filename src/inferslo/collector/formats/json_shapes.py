"""Decoding JSON objects straight into the slots of a struct, which is twice as fast as dictionaries."""

from collections.abc import Iterable
from functools import lru_cache, reduce
from operator import iadd
from typing import Any

import msgspec
from msgspec.structs import astuple

from inferslo.collector.columns.names import PREFIX_TIME, Names
from inferslo.collector.columns.records import Columns

_MAX_KEYS = 128


class Shape:
    """The top-level keys seen so far. `decode` refuses any other, so that no new field goes unnoticed."""

    def __init__(self, keys: tuple[str, ...], names: Names) -> None:
        self._keys, self._names = keys, names
        self._wanted = {key: slot for slot, key in enumerate(keys) if names.needs(key)}
        self.unused = [key for key in keys if key not in self._wanted]
        # Raw skips a value without building it, so a prompt costs only the scan.
        fields = [(f"f{n}", Any if key in self._wanted else msgspec.Raw, None) for n, key in enumerate(keys)]
        rename = {f"f{slot}": key for slot, key in enumerate(keys)}
        struct = msgspec.defstruct("Record", fields, rename=rename, forbid_unknown_fields=True, gc=False)
        self.decode = msgspec.json.Decoder(struct).decode
        self.blank = struct()

    def widened(self, records: Iterable[dict[str, Any]]) -> "Shape":
        keys = dict.fromkeys(self._keys)
        for record in records:
            if len(keys) < _MAX_KEYS and not record.keys() <= keys.keys():
                keys |= dict.fromkeys(filter(can_name_a_slot, record))
        return shape_of(tuple(keys)[:_MAX_KEYS], self._names)

    def columns(self, structs: list[Any]) -> Columns:
        cells: list[Any] = reduce(iadd, map(astuple, structs), [])
        return {key: cells[slot :: len(self._keys)] for key, slot in self._wanted.items()}


@lru_cache(maxsize=64)
def shape_of(keys: tuple[str, ...], names: Names) -> Shape:
    return Shape(keys, names)


def can_name_a_slot(key: str) -> bool:
    return len(key) < 100 and key.isprintable() and key != PREFIX_TIME and '"' not in key and "\\" not in key
