"""Statuses and error texts as outcomes."""

import re
from collections.abc import Mapping
from typing import Any

from inferslo.collector.columns.names import squash
from inferslo.collector.columns.numbers import BLANKS
from inferslo.collector.columns.texts import to_flag, to_text
from inferslo.records import Outcome

_CODES = {
    408: Outcome.TIMEOUT,
    504: Outcome.TIMEOUT,
    429: Outcome.OVERLOADED,
    503: Outcome.OVERLOADED,
    499: Outcome.CANCELLED,
}
_CLASSES = {"1": Outcome.OK, "2": Outcome.OK, "3": Outcome.OK, "4": Outcome.INVALID, "5": Outcome.ERROR}
_CODE = re.compile(r"(?:http[ _]?)?([1-5])(\d\d|xx)(?:\.0+)?(?:[ :]|$)", re.I | re.ASCII)
_QUOTED_CODE = re.compile(r"(?:code|status|http)\W{1,3}([45]\d\d)\b", re.I | re.ASCII)
_WORDS = {
    word: outcome
    for outcome, words in {
        Outcome.OK: "ok okay success successful succeed succeeded complete completed done finished "
        "true stop length toolcalls endturn maxtokens",
        Outcome.ERROR: "error err errored fail failed failure false exception internal "
        "internalerror servererror internalservererror badgateway crash crashed",
        Outcome.OVERLOADED: "unavailable busy shed",
        Outcome.CANCELLED: "abort aborted disconnect disconnected",
        Outcome.INVALID: "invalid clienterror unauthorized unauthenticated forbidden notfound "
        "permissiondenied",
    }.items()
    for word in words.split()
}
_PHRASES = {
    outcome: re.compile(phrases.replace(" ", "[ _-]?"))
    for outcome, phrases in {
        Outcome.OOM: r"out of memory|(?<![a-z])(?:cuda |gpu )?oom(?: kill(?:ed)?| error)?(?![a-z])"
        "|alloc failed",
        Outcome.TIMEOUT: "timed? out|deadline exceeded",
        Outcome.OVERLOADED: "overload|queue (?:is )?full|queue overflow|rate limit|too many requests|throttl"
        "|resource exhausted|service unavailable|(?:at|over) capacity",
        Outcome.CANCELLED: "cancel|client (?:has )?(?:went away|gone|disconnect|closed|abort)",
        Outcome.INVALID: "(?:prompt|input|context) (?:is )?too (?:long|large)|maximum context length"
        "|context (?:length|window) exceeded|(?:invalid|bad) request|invalid argument|validation error",
    }.items()
}
_BOOLEAN_KEY = re.compile("(?:is|was)?(?:success(?:ful)?|succeeded|ok)")
_NO_ERROR = frozenset((*map(str.lower, BLANKS), "0", "false", "no", "ok", "success", "{}", "[]"))
_SHOWABLE = re.compile(r"-?\d{1,5}|[A-Za-z]{1,16}(?:[ _-][A-Za-z]{1,12}){0,2}", re.ASCII)
_ENDS = 2000
"""How much is read at each end of a long error: a traceback's cause comes last."""


class Outcomes:
    """The default table, under a source's `statuses:`."""

    def __init__(self, statuses: Mapping[str, Outcome]) -> None:
        self._remapped = {_fold(status): outcome for status, outcome in statuses.items()}

    def of_status(self, text: str) -> Outcome | None:
        """Return what a status means, or None if it is unknown."""
        word = _fold(text[:_ENDS])
        if word in self._remapped:
            return self._remapped[word]
        if word in _WORDS:
            return _WORDS[word]
        phrase = outcome_of_phrase(text)
        if phrase is not Outcome.OOM and (code := _CODE.match(text)):
            for name in (code[1] + code[2], code[1] + "xx"):
                if name in self._remapped:
                    return self._remapped[name]
            return _CODES.get(int(code[1] + code[2]) if code[2].isdigit() else 0, _CLASSES[code[1]])
        return phrase

    def of_value(self, key: str, text: str) -> Outcome | None:
        """Like `of_status`, but under a key such as `success`, 1 and 0 are true and false."""
        flag = to_flag(text)
        is_flag = flag and _BOOLEAN_KEY.fullmatch(squash(key.rpartition(".")[2]))
        return self.of_status(flag if is_flag and _fold(text) not in self._remapped else text)

    def of_error(self, text: str) -> Outcome | None:
        """Return what an error's text or code means, or None if it says that there was no error."""
        if text.lower() in _NO_ERROR:
            return None
        outcome = self.of_status(text)
        if outcome is None and (quoted := _QUOTED_CODE.search(text, 0, 100)):
            outcome = self.of_status(quoted[1])
        # "true" is a good status and a bad error, and "200 retries failed" is not a code.
        if outcome is Outcome.OK and not (text.isdigit() or _fold(text[:_ENDS]) in self._remapped):
            return Outcome.ERROR
        return Outcome.ERROR if outcome is None else outcome


def outcome_of_phrase(text: str) -> Outcome | None:
    """Return the kind of failure that a message describes, if it is a known one."""
    text = (text if len(text) <= 2 * _ENDS else f"{text[:_ENDS]} {text[-_ENDS:]}").lower()
    return next((outcome for outcome, phrases in _PHRASES.items() if phrases.search(text)), None)


def spell_error(value: Any) -> str:
    """Spell an error of any type. An object says only that there was one: its fields may say which."""
    if type(value) is list:
        return " ".join(to_text(item) or "error" for item in value[:10])
    if type(value) is dict:
        return "error" if any(value.values()) else ""
    return to_text(value)


def unknown_status_message(text: str) -> str:
    subject = f'the status "{text}"' if len(text) <= 24 and _SHOWABLE.fullmatch(text) else "a status"
    return f"{subject} is not known and counts as an error; say what it means under `statuses:` on the source"


def _fold(status: str) -> str:
    # The sign of a code matters, unlike other punctuation.
    return ("-" if status.startswith("-") else "") + squash(status)
