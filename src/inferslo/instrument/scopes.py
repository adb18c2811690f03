"""A request's labels as the agent will read them from its line, so that a scope means the same here."""

import functools
import re
from collections.abc import Mapping

from inferslo.instrument.labels import NAMES
from inferslo.instrument.line import spell_label

# The agent has these rules too, and applications must not load it. A test holds the two together.
_UNKNOWN = ("-", "null", "NULL", "None", "<nil>", "N/A", "undefined")
_METHOD = r"[A-Z]{3,7} (?=/|(?i:http))"
_ORIGIN = r"[A-Za-z][\w+.-]*+://[^/?#]*|(?://)?[^/?#:]*+:[^/?#@]*+@[^/?#]*"
_AFTER_PATH = r"(?: HTTP/[\d.]+)?(?:(?:[?#]|;\w++=).*)?"
_AROUND_PATH = re.compile(rf"^(?:{_METHOD})?(?:{_ORIGIN})?|{_AFTER_PATH}\Z", re.S)
_NUMBER_OR_UUID = r"\d+|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_RANDOM_WORD = r"(?:[a-z]+[_-])?(?:(?=[a-z]*\d)[0-9a-z]{20,}|(?=[a-f]*\d)[0-9a-f]{8,})"
_ID = re.compile(rf"(?<=/)(?:{_NUMBER_OR_UUID}|{_RANDOM_WORD})(?=[/:]|$)", re.I)


def as_agent_sees(fields: Mapping[str, object]) -> dict[str, str]:
    """An unknown label is empty."""
    labels = {name: _text(fields.get(name)) for name in NAMES}
    labels["route"] = _route(labels["route"])
    if (stream := fields.get("stream")) is not None:
        labels["stream"] = "true" if stream else "false"
    return labels


def within(scope: Mapping[str, str], labels: Mapping[str, str]) -> bool:
    return all(labels.get(name) == value for name, value in scope.items())


@functools.lru_cache(maxsize=256)
def _route(text: str) -> str:
    return _ID.sub("{id}", _AROUND_PATH.sub("", text))


def _text(value: object) -> str:
    text = "" if value is None else (spell_label(value) or "").strip()
    return "" if text in _UNKNOWN else text
