"""The one rule for usage: turns an API's own counts into those of the request line.

On the line, `input_tokens` includes cache reads and writes, and `output_tokens` includes reasoning.
"""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from inferslo.instrument import usage_paths
from inferslo.instrument.outcomes import fold

COUNT_FIELDS = {
    "prompt_tokens": "input_tokens",
    "completion_tokens": "output_tokens",
    **usage_paths.PATHS,
    **{path: field for path, (field, *_) in usage_paths.LISTS.items()},
    # What genai-prices leaves out: totals, and the servers that sell nothing.
    **dict.fromkeys(("total_tokens", "totalTokens", "totalTokenCount"), "total_tokens"),
    **dict.fromkeys(("prompt_n", "prompt_eval_count", "tokens_evaluated"), "input_tokens"),
    "cache_n": "cached_input_tokens",
    **dict.fromkeys(("predicted_n", "eval_count", "tokens_predicted", "generated_tokens"), "output_tokens"),
    # Bedrock's invocation logs and stream metrics.
    "inputTokenCount": "input_tokens",
    "cacheReadInputTokenCount": "cached_input_tokens",
    "cacheWriteInputTokenCount": "cache_write_tokens",
    "outputTokenCount": "output_tokens",
}
"""The field that each path in a usage object belongs to, the preferred first."""

_ON_TOP = {
    (fold(whole), fold(part)): providers
    for (whole, part), providers in (
        *usage_paths.ON_TOP.items(),
        (("prompt_n", "cache_n"), ()),
        (("inputTokenCount", "cacheReadInputTokenCount"), ()),
        (("inputTokenCount", "cacheWriteInputTokenCount"), ()),
    )
}
_NAMES = frozenset(map(fold, COUNT_FIELDS))
_CHAT_NAMES = ("prompttokens", "completiontokens")
_PARTS = ("cached_input_tokens", "cache_write_tokens", "cache_write_1h_tokens")

Count = tuple[str, str, Any]
"""A field, the source's own key for it, and a number or a NumPy array of numbers, none of them unknown."""


def reconcile(counts: Iterable[Count], provider: str = "") -> dict[str, Any]:
    """Return the fields that these counts give. Of several inputs or outputs, the first is believed."""
    fields: dict[str, Any] = {}
    wholes: dict[str, tuple[str, str]] = {}
    by_name: dict[tuple[str, str], Any] = {}
    for field, key, value in counts:
        by_name.setdefault(name := _name(key), value)
        if field in ("input_tokens", "output_tokens", "total_tokens"):
            # Some gateways put `input_tokens: 0` into every usage object, beside the real `prompt_tokens`.
            if field not in wholes or (name[0] and name[0] == wholes[field][0] and name[1] in _CHAT_NAMES):
                fields[field], wholes[field] = value, name
        else:  # Gateways write a part under two APIs' names, and one of them as 0.
            fields[field] = _larger(fields.get(field, 0), value)
    total = fields.pop("total_tokens", None)
    for field in wholes.keys() & fields.keys():
        home, whole = wholes[field]
        for (place, part), value in by_name.items():
            # Outside the API's own object, a count of the same name may already be a sum.
            providers = _ON_TOP.get((whole, part)) if place == home else None
            # A total knows better than a provider's name, since a gateway may have added the part already.
            if providers == () or (providers and total is None and _is_among(provider, providers)):
                fields[field] = fields[field] + value
    if "cache_write_1h_tokens" in fields:
        fields["cache_write_tokens"] = _larger(fields.get("cache_write_tokens", 0), fields[_PARTS[2]])
    if "input_tokens" in fields:
        _add_what_is_left_out(fields, total)
    if (reasoning := fields.get("reasoning_tokens")) is not None:
        output = fields.get("output_tokens", 0)
        fields["output_tokens"] = output + reasoning * (reasoning > output)
    return {field: fields[field] for field in ("input_tokens", "output_tokens", *_PARTS) if field in fields}


def listed_count(key: str, items: object) -> Any:
    """Return the count that a list of objects holds, if `key` names such a list, and otherwise `items`."""
    found = usage_paths.LISTS.get(key.rpartition(".")[2])
    if found is None or not isinstance(items, list):
        return items
    _, picker, wanted, count = found
    return next(
        (item.get(count) for item in items if type(item) is dict and item.get(picker) == wanted), None
    )


def _add_what_is_left_out(fields: dict[str, Any], total: Any) -> None:
    """A part that is larger than its whole, or that only the total holds, was counted apart."""
    cache = fields.get("cached_input_tokens", 0) + fields.get("cache_write_tokens", 0)
    inputs, outputs = fields["input_tokens"], fields.get("output_tokens", 0)
    apart = cache > inputs
    if total is not None:
        apart = apart | (total - inputs - outputs == cache)
    fields["input_tokens"] = inputs = inputs + cache * apart
    if total is not None and "output_tokens" in fields:
        fields["output_tokens"] = _larger(outputs, total - inputs)


def _larger(one: Any, other: Any) -> Any:
    return one + (other - one) * (other > one)


@lru_cache(maxsize=1024)
def _name(key: str) -> tuple[str, str]:
    """Return the objects that a log has put around a count, and the API's name for it."""
    steps = key.split(".")
    if "gen_ai" not in key and "token_count." not in key:  # In spans, the input always includes the cache.
        for start in range(len(steps)):
            if (name := fold("".join(steps[start:]))) in _NAMES:
                return ".".join(steps[:start]), name
    return "", key


def _is_among(provider: str, names: tuple[str, ...]) -> bool:
    spellings = "|".join(name.replace("-", "[._-]?") for name in names)
    return re.search(f"(?<![a-z])(?:{spellings})", provider.lower()) is not None
