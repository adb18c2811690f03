"""The `sources:` and `push:` sections: where requests come from, and how to read them."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator

from inferslo.config.base import OutcomeWord, Seconds, Section, TimeZone, resolve_path, suggest
from inferslo.config.choices import Name, Patterns
from inferslo.instrument.label_values import normalise
from inferslo.records import ATTEMPT_COLUMNS, FLAGS, LABELS

if TYPE_CHECKING:
    import regex

STDIN = "-"
NOT = "!"
"""Starts a pattern under `where:` that a value must not fit."""
NO_KEY = "none"
"""Under `fields:`, says that the log does not have the field."""

DURATIONS = ("latency", "ttft", "queue_wait")
TOKENS = (
    "input_tokens",
    "output_tokens",
    "cached_input_tokens",
    "cache_write_tokens",
    "cache_write_1h_tokens",
)
TOKEN_CLUES = ("reasoning_tokens", "total_tokens", "extra_tokens")
"""Counts that only serve to correct those above."""
FIELDS = (
    *("ts", "start_ts", "status", "error", "cost_usd", "attempts", "request_id", "call_id", "traceparent"),
    *("code", "error_kind", "finish_reason", "grpc_status", "response_flags", "from_upstream"),
    "is_request",
    *("response_bytes", "stall_ms", "method", "user_agent"),
    *DURATIONS,
    *TOKENS,
    *("reasoning_tokens", "total_tokens"),
    *LABELS,
    *FLAGS,
    *ATTEMPT_COLUMNS,
)
PER_SECOND = {
    **dict.fromkeys(("s", "sec", "secs", "seconds"), 1.0),
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds"), 1e3),
    **dict.fromkeys(("us", "micros", "microseconds"), 1e6),
    **dict.fromkeys(("ns", "nanos", "nanoseconds"), 1e9),
}
"""The suffixes of a duration's name, and how many of that unit make a second."""

_SHORT_FORMS = {
    **dict.fromkeys(("timestamp", "time", "end_ts", "end_time"), "ts"),
    **dict.fromkeys(("start", "start_time"), "start_ts"),
    **dict.fromkeys(("outcome", "status_code"), "status"),
    **dict.fromkeys(("queue", "queue_time"), "queue_wait"),
    "duration": "latency",
    "prompt_tokens": "input_tokens",
    "completion_tokens": "output_tokens",
    "cached_tokens": "cached_input_tokens",
    "cost": "cost_usd",
}


def split_field(name: str) -> tuple[str, float | None]:
    """Return which of FIELDS a key of `fields:` means, and its unit as a value of PER_SECOND."""
    word = name.strip().lower().replace("-", "_")
    if (field := _SHORT_FORMS.get(word, word)) in FIELDS:
        return field, None
    stem, _, unit = word.rpartition("_")
    if (field := _SHORT_FORMS.get(stem, stem)) in DURATIONS and unit in PER_SECOND:
        return field, PER_SECOND[unit]
    choices = [f"{duration}_{unit}" for duration in DURATIONS for unit in ("ms", "s")]
    choices += [field for field in FIELDS if field not in DURATIONS]
    raise ValueError(
        f"{name} is not a field of the request line (the log's own name goes on the right); "
        + suggest(word, choices)
    )


def compile_pattern(pattern: str) -> "regex.Pattern[str]":
    """Compile `pattern:`. As in `re`, `/users/{id}` is plain text: `regex` would read a fuzzy match."""
    import regex  # Few sources have a pattern.

    return regex.compile(re.sub(r"(\\[NpP]\{|\\.)|\{(?=[deis])", lambda found: found[1] or r"\{", pattern))


def _known_labels(labels: object) -> object:
    if not isinstance(labels, dict):
        return labels
    for name, value in labels.items():
        if name not in LABELS + FLAGS:
            raise ValueError(f"{name} is not a label; {suggest(str(name), LABELS + FLAGS)}")
        if name in FLAGS and str(value).lower() not in ("true", "false"):
            raise ValueError(f"{name} must be true or false")
    return {
        name: str(value).lower() if name in FLAGS else _normalised(value) for name, value in labels.items()
    }


def _normalised(value: object) -> object:
    return normalise(value) if isinstance(value, str) else value


DefaultLabels = Annotated[dict[str, str], BeforeValidator(_known_labels)]


class TimeoutAfter(Section):
    """A caller who leaves after waiting this long for nothing has met a timeout, and has not cancelled."""

    no_token: Seconds = 10
    """For a stream."""
    no_reply: Seconds = 60
    """For any other call."""


class Reading(Section):
    """How to turn one source's text into requests."""

    format: str | None = None
    """Detected unless given."""
    pattern: str | None = None
    """A regular expression whose named groups are the fields."""
    fields: dict[str, str] = Field(default_factory=dict)
    """Our field name, with its unit, and the log's own name for it."""
    where: dict[Name, Patterns] = Field(default_factory=dict)
    """Only lines with these values are requests. A key is the log's own, or the name of a field."""
    labels: DefaultLabels = Field(default_factory=dict)
    """Values for requests whose line lacks them."""
    statuses: dict[str, OutcomeWord] = Field(default_factory=dict)
    timeout_after: TimeoutAfter = Field(default_factory=TimeoutAfter)
    timezone: TimeZone | None = None
    """The zone of times that carry none."""
    time_format: str | None = None
    """How times are written, in strptime's codes, such as `%d/%m/%Y %H.%M.%S`. Detected unless given."""
    date_order: Literal["day_first", "month_first"] | None = None
    """How to read 01/02/2026."""
    decimal_mark: Literal["point", "comma"] | None = None
    """How to read 1,234 and 1.234."""

    @field_validator("fields")
    @classmethod
    def _known_fields(cls, fields: dict[str, str]) -> dict[str, str]:
        seen: dict[str, str] = {}
        for name, key in fields.items():
            if not key.strip():
                raise ValueError(f"{name} is mapped to nothing; give the log's own name for it")
            if (first := seen.setdefault(split_field(name)[0], name)) != name:
                raise ValueError(f"{first} and {name} are the same field; keep one")
        return fields

    @field_validator("time_format")
    @classmethod
    def _complete_time_format(cls, time_format: str | None) -> str | None:
        if time_format is None:
            return None
        if "%Z" in time_format:
            raise ValueError("cannot read a zone's name; write the name in place of %Z, and set `timezone:`")
        sample = datetime(2026, 11, 25, 15, 45, tzinfo=UTC)
        with suppress(ValueError, re.error):
            if datetime.strptime(sample.strftime(time_format), time_format).replace(tzinfo=UTC) == sample:
                return time_format
        raise ValueError(
            "must give the year, month, day, hour and minute in strptime's codes, "
            'as in "%d/%m/%Y %H:%M:%S"; %I needs %p'
        )

    @field_validator("pattern")
    @classmethod
    def _usable_pattern(cls, pattern: str | None) -> str | None:
        if pattern is None:
            return None
        import regex

        try:
            if compile_pattern(pattern).groupindex:
                return pattern
        except (regex.error, OverflowError, RecursionError) as error:
            raise ValueError(f"is not a regular expression: {error}") from None
        raise ValueError(r"has no named groups; name each field, as in (?P<latency_ms>[\d.]+)")


class Source(Reading):
    path: str
    """A file, a glob, or `-` for standard input."""

    @field_validator("path")
    @classmethod
    def _anchor(cls, path: str, info: ValidationInfo) -> str:
        return path if path == STDIN else resolve_path(path, info)
