"""Reduces a failure to words of our own, so that none of its text is written."""

import re
from typing import NamedTuple


class Ending(NamedTuple):
    status: str
    error: str | None = None


OK = Ending("ok")
CANCELLED = Ending("cancelled")
CUT_SHORT = Ending("error", "cut_short")

_OOM = re.compile(r"out ?of ?memory|memoryerror|failed to allocate|requires more system memory")
_PHRASES = {
    "timeout": re.compile(r"time[ds]? ?out|deadline ?exceeded"),
    "overloaded": re.compile(r"overload|rate ?limit|queue ?(?:is )?full|too many requests|unavailable"),
    "invalid": re.compile(
        r"invalid ?(?:request|prompt)|bad ?request|validation|context (?:length|size|window)"
    ),
}
# The agent would read TGI's 424 as the caller's mistake, and Anthropic's 529 as a plain error.
_UNUSUAL_CODES = {424: "error", 529: "overloaded"}
_CANCELS = frozenset(
    ("CancelledError", "Cancelled", "GeneratorExit", "KeyboardInterrupt", "ClientDisconnect")
)
_MOST_TEXT = 2000


def of_http(code: int, text: str) -> Ending:
    """Keep the code as the status where it tells the truth, so that `statuses:` can remap it."""
    return Ending(_by_code(code, _fold(text)), f"http_{code}")


def of_error_in_body(error: object) -> Ending:
    code = error.get("code") if isinstance(error, dict) else None
    text = _fold(error_text(error))
    status = _by_code(int(str(code)), text) if re.fullmatch(r"[45]\d\d", str(code)) else _by_phrase(text)
    return Ending(status, "error_in_body")


def of_exception(error: BaseException) -> Ending:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    names = [kind.__name__ for kind in type(error).__mro__]
    if _CANCELS.intersection(names):
        return CANCELLED
    text = _fold(f"{' '.join(names)} {_text_of(error)}")
    code = getattr(error, "status_code", None) or getattr(
        getattr(error, "response", None), "status_code", None
    )
    if isinstance(code, int) and 400 <= code < 600:
        return Ending(_by_code(code, text), names[0])
    status = _by_phrase(text)
    # A ValidationError in the application's own code is not shown to be the caller's mistake.
    return Ending("error" if status == "invalid" else status, names[0])


def error_text(error: object) -> str:
    parts = map(error.get, ("type", "code", "message")) if isinstance(error, dict) else (error,)
    return " ".join(part[:_MOST_TEXT] for part in parts if isinstance(part, str))


def _text_of(error: BaseException) -> str:
    return " ".join(part[:_MOST_TEXT] for part in error.args[:2] if isinstance(part, str))


def _by_code(code: int, text: str) -> str:
    return "oom" if _OOM.search(text) else _UNUSUAL_CODES.get(code, str(code))


def _by_phrase(text: str) -> str:
    if _OOM.search(text):
        return "oom"
    return next((status for status, phrases in _PHRASES.items() if phrases.search(text)), "error")


def _fold(text: str) -> str:
    return text.lower().replace("_", " ")
