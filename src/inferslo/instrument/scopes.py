"""A request's labels as the agent will read them from its line, so that a scope means the same here."""

from collections.abc import Mapping

from inferslo.instrument.label_values import to_label
from inferslo.instrument.labels import NAMES
from inferslo.instrument.line import format_label
from inferslo.instrument.routes import to_route


def as_agent_sees(fields: Mapping[str, object]) -> dict[str, str]:
    """An unknown label is empty."""
    labels = {name: _text(fields.get(name)) for name in NAMES}
    labels["route"] = to_route(labels["route"])
    if (stream := fields.get("stream")) is not None:
        labels["stream"] = "true" if stream else "false"
    return labels


def within(scope: Mapping[str, str], labels: Mapping[str, str]) -> bool:
    return all(labels.get(name) == value for name, value in scope.items())


def _text(value: object) -> str:
    return "" if value is None else to_label(format_label(value) or "")
