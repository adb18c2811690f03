"""The keys that hold no field, but say what a line is about or that its request failed."""

from msgspec import Struct

MARKER_NAMES = {
    "message": "msg event",
    "text": "message",
    "level": "level levelname lvl severity severity_text loglevel log.level level.name",
    "timeout": "timed_out is_timeout was_timeout did_timeout timeout",
    "cancelled": "cancelled canceled is_cancelled is_canceled was_cancelled was_canceled aborted "
    "client_disconnected",
}
KIND_NAMES = (
    "metric metric_name type kind log_type record_type run_type span_type span_kind "
    "observation_type event_type event_name span_name op operation "
    "category component logger name"
)
"""These are read only from a few lines, so that they cost the others nothing."""


class Markers(Struct, frozen=True):
    """Each list has the best key first."""

    messages: list[str]
    texts: list[str]
    """Those of the messages whose key may as well hold what a user typed."""
    levels: list[str]
    kinds: list[str]
    flags: list[tuple[str, str]]
    """A key, and the outcome that it names when it is true."""
