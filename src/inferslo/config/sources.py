"""The `sources:` and `push:` sections: where requests come from, and how to read them."""

from pydantic import Field, ValidationInfo, field_validator

from inferslo.config.base import OutcomeWord, Section, TimeZone, resolve_path

STDIN = "-"


class Reading(Section):
    """How to turn one source's text into requests."""

    format: str | None = None
    """Detected unless given."""
    fields: dict[str, str] = Field(default_factory=dict)
    """Our field name, with its unit, and the log's own name for it."""
    statuses: dict[str, OutcomeWord] = Field(default_factory=dict)
    timezone: TimeZone | None = None
    """The zone of times that carry none."""


class Source(Reading):
    path: str
    """A file, a glob, or `-` for standard input."""

    @field_validator("path")
    @classmethod
    def _anchor(cls, path: str, info: ValidationInfo) -> str:
        return path if path == STDIN else resolve_path(path, info)
