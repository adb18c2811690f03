"""Describes a failure with fixed words, so that none of its own text reaches the request line."""

import re
from typing import NamedTuple

from inferslo.instrument.meanings import Verdict
from inferslo.instrument.outcomes import classify, of_status


class Ending(NamedTuple):
    status: str
    error: str | None = None
    error_kind: str | None = None


OK = Ending("ok")
CANCELLED = Ending("cancelled")
CUT_SHORT = Ending("error", "cut_short", "broken_stream")

_CANCELS = frozenset(
    ("CancelledError", "Cancelled", "GeneratorExit", "KeyboardInterrupt", "ClientDisconnect")
)
_ERROR_CODE = re.compile(r"[45]\d\d")


def of_http(code: int, errors: tuple[str, ...]) -> Ending:
    return _spelled(classify(str(code), *errors), str(code), f"http_{code}")


def of_error_in_body(error: object) -> Ending:
    errors = error_texts(error)
    verdict = classify("200", *errors, failed=True, caller_waiting=True)
    code = next(filter(_ERROR_CODE.fullmatch, errors), "400" if verdict.outcome == "invalid" else "")
    return _spelled(verdict, code, "error_in_body")


def of_exception(error: BaseException) -> Ending:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    names = [kind.__name__ for kind in type(error).__mro__]
    if _CANCELS.intersection(names):
        return CANCELLED
    code = getattr(error, "status_code", None) or getattr(
        getattr(error, "response", None), "status_code", None
    )
    status = str(code) if isinstance(code, int) and 400 <= code < 600 else "error"
    return _spelled(classify(status, exception_text(error)), status, names[0])


def kind_after_headers(error_kind: str | None) -> str:
    """Return the kind of an error that came after the 200."""
    return classify("200", error_kind or "", failed=True).error_kind


def error_texts(error: object) -> tuple[str, ...]:
    """Return the code, type and message of an API's error object."""
    parts = map(error.get, ("code", "type", "message")) if isinstance(error, dict) else (error,)
    return tuple(str(part) for part in parts if type(part) in (str, int))


def exception_text(error: BaseException) -> str:
    names = (kind.__name__ for kind in type(error).__mro__)
    return " ".join((*names, *(part for part in error.args[:2] if isinstance(part, str))))


def _spelled(verdict: Verdict, code: str, error: str) -> Ending:
    """Keep the code as the status where it tells the truth, so that `statuses:` can remap it."""
    alone = of_status(code)
    status = code if alone and alone.outcome == verdict.outcome else verdict.outcome
    return Ending(status, error, verdict.error_kind or None)
