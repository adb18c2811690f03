"""Catches our own errors so that they never fail a request, and limits how often they are logged."""

import functools
import logging
import time
from collections.abc import Callable
from typing import ParamSpec, TypeVar

_P = ParamSpec("_P")
_T = TypeVar("_T")

_QUIET_SECONDS = 60
_log = logging.getLogger("inferslo.instrument")
_last_said: dict[str, float] = {}


def warn(template: str, *values: object) -> None:
    """Log each template at most once a minute."""
    now = time.monotonic()
    if now - _last_said.get(template, -_QUIET_SECONDS) >= _QUIET_SECONDS:
        _last_said[template] = now
        _log.warning(f"inferslo: {template}", *values)


def guarded(function: Callable[_P, _T]) -> Callable[_P, _T | None]:
    """Make a function return None instead of raising."""

    @functools.wraps(function)
    def call(*arguments: _P.args, **options: _P.kwargs) -> _T | None:
        try:
            return function(*arguments, **options)
        except Exception as error:
            # The exception's text and traceback could quote a prompt.
            where = function.__qualname__
            warn("%s in %s; a line may be missing or incomplete", type(error).__name__, where)
            return None

    return call
