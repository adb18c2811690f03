"""Which actions an operator allows, where, and with what."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, get_args

from msgspec import Struct

from inferslo.advice.advice import Action
from inferslo.advice.evidence import Cause
from inferslo.records import Labels

ACTIONS: tuple[Action, ...] = get_args(Action)

PARAMETERS: Mapping[Action, tuple[str, ...]] = {
    "cap_output_tokens": ("max_output_tokens",),
    "smaller_model": ("model",),
    "disable_streaming": (),
    "queue_noncritical": ("priorities",),
    "isolate_long_prompts": ("min_input_tokens", "fallback"),
    "limit_concurrency": ("max_concurrency",),
    "fail_over": ("fallback", "model"),
}
"""The parameters that applications receive with each action."""

USUAL_CAP = 256
LOWEST_CAP = 64


@dataclass(frozen=True, slots=True, kw_only=True)
class Rule:
    """Allows one action on the requests that have all of the labels in `scope`."""

    action: Action
    scope: Labels = ()
    causes: tuple[Cause, ...] = ()
    """If any are given, it is for these only, and is their first choice."""
    parameters: Mapping[str, Any] = field(default_factory=dict)
    """Those that the operator fixed. The data decides the rest."""
    lowest_cap: int = LOWEST_CAP
    configured: bool = False
    """Whether an operator asked for it, which suggests that the application acts on it."""


class Policy(Struct, frozen=True):
    enabled: bool = True
    rules: tuple[Rule, ...] = tuple(Rule(action=action) for action in ACTIONS)


def overlap(one: Labels, other: Labels) -> Labels | None:
    """Return the scope of the requests that are in both, or None if there can be none."""
    labels = dict(one)
    if any(labels.setdefault(name, value) != value for name, value in other):
        return None
    return tuple(sorted(labels.items()))


def covers(wide: Labels, narrow: Labels) -> bool:
    return set(wide) <= set(narrow)
