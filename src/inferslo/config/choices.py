"""The values that several sections share: which requests, under what name, and whether to alert."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from inferslo.config.base import FaultInsideError, as_list, one_of
from inferslo.instrument.label_values import normalise
from inferslo.records import FLAGS, LABELS
from inferslo.slo.alerts import Severity
from inferslo.slo.matching import Match


def _printable(name: str) -> str:
    if not name.isprintable():
        raise ValueError("holds a line break or control character; remove it")
    return name


Name = Annotated[str, Field(min_length=1, max_length=100), AfterValidator(_printable)]
Label = Annotated[str, AfterValidator(one_of("a label of a request", LABELS + FLAGS))]
GroupBy = Annotated[tuple[Label, ...], BeforeValidator(as_list)]
Patterns = Annotated[tuple[str, ...], BeforeValidator(as_list), Field(min_length=1)]
SeverityOrOff = Literal[Severity, "off"]


def as_match(written: Mapping[str, tuple[str, ...]]) -> Match:
    """Spell the values as requests' labels are spelt. A flag's may be written True or TRUE."""
    return tuple(
        (label, tuple(map(str.lower, values)) if label in FLAGS else tuple(map(normalise, values)))
        for label, values in written.items()
    )


def unless_off(severity: SeverityOrOff) -> Severity | None:
    return None if severity == "off" else severity


def plain_switch(value: object) -> object:
    """Let `off` stand for `{enabled: false}`."""
    return {"enabled": value} if isinstance(value, str | bool) else value


def refuse_repeats(names: Iterable[str | None], message: str) -> None:
    """Point at the first entry whose name an earlier one has. `{}` in the message stands for that name."""
    seen = set()
    for index, name in enumerate(names):
        if name is not None and name in seen:
            raise FaultInsideError(message.format(name), index, "name")
        seen.add(name)
