"""The agent's advice, as an application reads it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypedDict

import msgspec

from inferslo.instrument.safety import warn

Applicable = Literal["cap_output_tokens", "smaller_model", "fail_over", "limit_concurrency"]
Action = Applicable | Literal["disable_streaming", "queue_noncritical", "isolate_long_prompts"]

_Count = Annotated[int, msgspec.Meta(ge=1)]
_Name = Annotated[str, msgspec.Meta(min_length=1, max_length=200)] | None
PARAMETERS: dict[str, dict[str, Any]] = {
    "cap_output_tokens": {"max_output_tokens": _Count},
    "smaller_model": {"model": _Name},
    "disable_streaming": {},
    "queue_noncritical": {"priorities": list[str]},
    "isolate_long_prompts": {"min_input_tokens": _Count, "fallback": _Name},
    "limit_concurrency": {"max_concurrency": _Count},
    "fail_over": {"fallback": _Name, "model": _Name},
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Advice:
    """One active recommendation. `parameters` has every key of its action, each of the right type."""

    action: str
    scope: Mapping[str, str]
    parameters: Mapping[str, Any]
    cause: str = "unknown"
    reason: str = ""
    exit_condition: str = ""
    forced: bool = False


class _Answer(TypedDict):
    advice: list[dict[str, Any]]


def read_advice(body: bytes) -> tuple[Advice, ...]:
    """Return what can be acted on, narrowest scope first. Raise ValueError for any other kind of answer."""
    found = []
    for entry in msgspec.json.decode(body, type=_Answer)["advice"]:
        action = entry.get("action")
        if not isinstance(action, str) or action not in PARAMETERS or entry.get("ended_at"):
            continue
        try:
            given = msgspec.convert(entry.get("parameters"), dict[str, Any])
            checked = {
                name: msgspec.convert(given.get(name), kind) for name, kind in PARAMETERS[action].items()
            }
            found.append(msgspec.convert({**entry, "parameters": given | checked}, Advice))
        except msgspec.ValidationError:
            warn("advice to %s is ignored, because its scope or parameters are unusable", action)
    return tuple(sorted(found, key=lambda advice: -len(advice.scope)))
