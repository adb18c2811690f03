"""Spelling PromQL, so that users' text stays text."""

import json
import re
from collections.abc import Iterable

from inferslo.errors import UsageError

_MATCHER = re.compile(r'\s*([a-zA-Z_]\w*)\s*(=~|!~|!=|=)\s*("(?:[^"\\\n]|\\["\\])*")\s*(?:,|$)', re.ASCII)


def quote(text: str) -> str:
    """Return a string literal. PromQL and Go's templates read the same escapes."""
    return json.dumps(text, ensure_ascii=False)


def select(metric: str, *matchers: str, **equal: str) -> str:
    every = (*matchers, *(f"{name}={quote(value)}" for name, value in equal.items()))
    return f"{metric}{{{', '.join(every)}}}"


def one_of(label: str, words: Iterable[str]) -> str:
    """Return a matcher for words that hold no punctuation."""
    return f'{label}=~"{"|".join(words)}"'


def relabel(expression: str, label: str, value: str) -> str:
    return f'label_replace({expression}, "{label}", {quote(value.replace("$", "$$"))}, "", "")'


def parse_selector(text: str) -> list[tuple[str, str, str]]:
    """Return each matcher's label, operator and value."""
    rest, found = text.strip().removeprefix("{").removesuffix("}").strip(), []
    while rest:
        if (matcher := _MATCHER.match(rest)) is None:
            raise UsageError(
                f"--selector: cannot read {rest}; write matchers with double quotes, as in "
                """'namespace="prod",cluster=~"eu-.*"'"""
            )
        label, operator, value = matcher[1], matcher[2], json.loads(matcher[3], strict=False)
        try:
            re.compile(value if "~" in operator else "")
        except (re.error, OverflowError, RecursionError) as error:
            raise UsageError(f"--selector: {value} is not a regular expression ({error}); mend it") from None
        found.append((label, operator, value))
        rest = rest[matcher.end() :]
    return found


def spell(matchers: Iterable[tuple[str, str, str]]) -> tuple[str, ...]:
    return tuple(f"{label}{operator}{quote(value)}" for label, operator, value in matchers)
