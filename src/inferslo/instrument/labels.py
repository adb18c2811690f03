"""What the application says about its requests."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypedDict, Unpack

from inferslo.instrument.safety import warn


class Labels(TypedDict, total=False):
    route: str | None
    model: str | None
    provider: str | None
    tenant: str | None
    priority: str | int | None


NAMES = tuple(Labels.__annotations__)

_in_force: ContextVar[Mapping[str, object] | None] = ContextVar("inferslo_labels", default=None)


@contextmanager
def labelled(**labels: Unpack[Labels]) -> Iterator[None]:
    """Label the requests that this thread or task starts inside the block."""
    yield from _setting(checked(labels))


@contextmanager
def degraded(when: object = True) -> Iterator[None]:
    """Mark the requests that start inside the block as degraded, if `when` is true, as an Advice is."""
    yield from _setting({"degraded": True} if when else {})


def _setting(fields: Mapping[str, object]) -> Iterator[None]:
    outer = _in_force.get()
    _in_force.set({**(outer or {}), **fields})
    try:
        yield
    finally:
        # Not reset(), which raises when a generator is resumed in another context.
        _in_force.set(outer)


def in_force() -> Mapping[str, object]:
    return _in_force.get() or {}


def checked(labels: Mapping[str, object]) -> dict[str, object]:
    """Return the labels that have a value, raising as any call with a misspelt keyword does."""
    if unknown := labels.keys() - NAMES:
        raise TypeError(f"{min(unknown)} is not a label; use {', '.join(NAMES)}")
    return {name: value for name, value in labels.items() if value is not None}


def from_environment() -> dict[str, object]:
    labels: dict[str, object] = {}
    for pair in listed("INFERSLO_LABELS"):
        name, _, value = (part.strip() for part in pair.partition("="))
        if name in NAMES and value:
            labels[name] = value
        else:
            warn("part of INFERSLO_LABELS is ignored; write name=value with commas between, for %s", NAMES)
    return labels


def listed(variable: str) -> list[str]:
    return [item.strip() for item in os.environ.get(variable, "").split(",") if item.strip()]
