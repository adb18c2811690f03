"""The unit that a duration's size suggests, for the hint that asks the user to name it."""

import math
import shlex
from collections.abc import Sequence

import numpy as np
import yaml
from msgspec import Struct

from inferslo.records import Floats, Mask

UNIT_WORDS = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
_USUAL_SECONDS = {"latency": 2.0, "ttft": 0.3, "queue_wait": 0.05}
_FEW_SECONDS = 10
"""Whole numbers from here up are milliseconds: a log that counts seconds has fractions."""


class Unitless(Struct, frozen=True):
    """The rows in which a duration is a bare number."""

    field: str
    key: str
    rows: Mask
    sizes: Floats


def unit_hint(found: Sequence[Unitless], among: Mask) -> str:
    """Return what to tell the user of these rows: one message, so that one change settles every field."""
    units: dict[str, tuple[str, str]] = {}
    asked = [(one, one.sizes[rows]) for one in found if (rows := one.rows & among).any()]
    # Of two keys for one field, the smaller is a part of the request, as JMeter's `Latency` is.
    for one, sizes in sorted(asked, key=lambda pair: (-len(pair[1]), -np.median(pair[1]))):
        units.setdefault(one.field, (one.key, likely_unit(one.field, sizes)))
    bare = ", and ".join(
        f"{key} is a number with no unit, whose size suggests {UNIT_WORDS[unit]}"
        for key, unit in units.values()
    )
    fields = {f"{field}_{unit}": key for field, (key, unit) in units.items()}
    return f"{bare}; if so, add {spelled_fields(fields)}"


def spelled_fields(fields: dict[str, str]) -> str:
    """Return mappings as flags, and as the setting."""
    flags = " ".join(f"--field {shlex.quote(f'{ours}={theirs}')}" for ours, theirs in fields.items())
    setting = yaml.safe_dump(fields, default_flow_style=True, width=1000, allow_unicode=True).strip()
    return f"{flags} (`fields: {setting}` on the source)"


def likely_unit(field: str, numbers: Floats) -> str:
    """Return the unit that puts the median closest to what is usual for inference."""
    numbers = numbers[numbers > 0]
    if not len(numbers):
        return "ms"
    median = float(np.median(numbers))
    thousands = round(math.log(median / _USUAL_SECONDS[field], 1000))
    if median >= _FEW_SECONDS and (numbers % 1 == 0).all():
        thousands = max(thousands, 1)
    return list(UNIT_WORDS)[min(max(thousands, 0), len(UNIT_WORDS) - 1)]
