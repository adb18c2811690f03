"""Applies the rule for outcomes to columns, once for each distinct combination of values."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inferslo.collector.columns.names import squash
from inferslo.collector.columns.numbers import BLANKS
from inferslo.collector.columns.texts import distinct_rows, to_flag, to_text
from inferslo.config.sources import TimeoutAfter
from inferslo.instrument import meanings
from inferslo.instrument.meanings import Verdict
from inferslo.instrument.outcomes import (
    Statuses,
    classify,
    fold,
    is_accepted,
    is_guess,
    names_error,
    of_status,
)
from inferslo.records import Floats, LabelColumn, Mask, Outcome

OUTCOME_FIELDS = (
    *("status", "code", "error", "error_kind", "finish_reason"),
    *("grpc_status", "response_flags", "from_upstream", "method"),
)
SHOW_FAILURES = ("code", "error", "response_flags")
"""A line that has one of these keys and no status would name its failure there."""

RawColumn = tuple[str, str, LabelColumn]
"""One of OUTCOME_FIELDS, the log's own key for it, and its values."""

_BLANKS = frozenset(BLANKS)
_BOOLEAN_KEY = re.compile("(?:is|was)?(?:success(?:ful)?|succeeded|ok)")
_HTTP_CODE = re.compile(r"[1-5]\d\d", re.ASCII)
_SHOWABLE = re.compile(r"-?\d{1,5}|[A-Za-z]{1,16}(?:[ _-][A-Za-z]{1,12}){0,2}", re.ASCII)
_NUMBER = re.compile(r"\b(?![1-5]\d\d\b)[a-f]*+\d[\da-f]*+\b", re.ASCII)
_LEVELS = ("info", "debug", "trace", "notice")
"""Datadog's logs have their level under `status`."""
_MAX_WORDS = 20
_TRANSIT_SECONDS = 0.05
"""A caller's 10 s deadline starts before the request arrives, so the server times a little less."""


class Endings:
    """How each row ended. `columns` lists each field's best origin first."""

    def __init__(self, columns: Sequence[RawColumn], rows: int, statuses: Mapping[str, Outcome]) -> None:
        self._statuses: Statuses = {fold(status): outcome.word for status, outcome in statuses.items()}
        texts = [_texts(*column, self._statuses) for column in columns]
        self._codes, combinations = distinct_rows(texts, rows)
        self._rows = [_by_field(columns, values) for values in combinations]
        self._stated = [self._status(row) for row in self._rows]
        verdicts = list(map(self._verdict, self._rows, self._stated))
        outcomes = [Outcome[verdict.outcome.upper()] for verdict in verdicts]
        self.outcome: NDArray[np.uint8] = np.array(outcomes, dtype=np.uint8)[self._codes]
        self._kinds = LabelColumn.of(verdict.error_kind for verdict in verdicts)
        self._abandoned = np.zeros(rows, dtype=np.bool_)
        self.has_status = self._where(["status" in row or "grpc_status" in row for row in self._rows])

    def guesses(self) -> Mask:
        """Return the rows in which a scanner tried a path."""
        pairs = zip(self._rows, self._stated, strict=True)
        return self._where([is_guess(row.get("method", [""])[0], status) for row, status in pairs])

    def error_kinds(self) -> LabelColumn | None:
        if not any(self._kinds.values) and not self._abandoned.any():
            return None
        codes = np.where(self._abandoned, len(self._kinds.values), self._kinds.codes[self._codes])
        return LabelColumn(codes, [*self._kinds.values, "abandoned"])

    def time_out_waits(self, numbers: Mapping[str, Floats], stream: LabelColumn, after: TimeoutAfter) -> None:
        """Count the callers who left after waiting too long for nothing as timeouts."""
        no_token, no_reply = after.no_token - _TRANSIT_SECONDS, after.no_reply - _TRANSIT_SECONDS
        waited, sent = numbers["latency_seconds"], numbers["response_bytes"]
        streamed, whole = ((np.array(stream.values) == flag)[stream.codes] for flag in ("true", "false"))
        accepted = self._where(list(map(is_accepted, self._stated)))
        token = ~np.isnan(numbers["ttft_seconds"]) | (numbers["output_tokens"] > 0) | (sent > 0)
        # Only a stream sends its 200 ahead of its body. nginx logs no more than that when the caller leaves.
        headers_only = self._where([status == "200" for status in self._stated]) & (sent == 0) & ~token
        left = (self.outcome == Outcome.CANCELLED.value) | (headers_only & (self.outcome == Outcome.OK.value))
        # Tokens that were generated for a call that does not stream never reached its caller.
        replied = accepted | (token & ~whole)
        too_long = np.where(
            streamed | headers_only, ~token & (waited >= no_token), ~replied & (waited >= no_reply)
        )
        self._abandoned = left & (too_long | (numbers["stall_ms"] >= 1000 * no_token))
        self.outcome[self._abandoned] = Outcome.TIMEOUT.value

    def unknown_statuses(self) -> Iterator[tuple[Mask, str]]:
        """Yield the rows whose status is not known, with what to tell the user."""
        by_message: dict[str, list[int]] = {}
        known = {text: of_status(text, self._statuses) for text in set(self._stated) if text}
        for code, text in enumerate(self._stated):
            if text and known[text] is None and not (text == "0" and "response_flags" in self._rows[code]):
                message = _unknown_status_message(text if len(by_message) < _MAX_WORDS else "")
                by_message.setdefault(message, []).append(code)
        for message, codes in by_message.items():
            yield np.isin(self._codes, codes), message

    def _where(self, chosen: list[bool]) -> Mask:
        return np.array(chosen, dtype=np.bool_)[self._codes]

    def _status(self, row: Mapping[str, list[str]]) -> str:
        """The first status decides, unless it says ok and another does not."""
        first, *others = [text for text in row.get("status", ()) if not self._is_false(text)] or [""]
        if others and first.lower() in ("warn", "warning") and of_status(first, self._statuses) is None:
            first, *others = others
        if others and of_status(first, self._statuses) == meanings.OK:
            bad = (text for text in others if of_status(text, self._statuses) not in (None, meanings.OK))
            return next(bad, first)
        return first

    def _is_false(self, status: str) -> bool:
        """`success: false` leaves the reason to the rest of the line."""
        return status == "false" and status not in self._statuses

    def _verdict(self, row: Mapping[str, list[str]], status: str) -> Verdict:
        first = {field: values[0] for field, values in row.items()}
        errors = row.get("error", [])
        codes = list(filter(_HTTP_CODE.fullmatch, (*row.get("status", ()), *row.get("code", ()))))
        if (kind := first.get("error_kind", "")) in meanings.ERROR_KINDS:
            # Whoever wrote a kind has applied the rule, to more than the line holds.
            stated = of_status(status, self._statuses)
            if stated and stated.outcome not in ("ok", "cancelled"):
                return Verdict(stated.outcome, kind)
            errors = [*errors, kind]
        if status == "invalid" and errors == ["error_in_body"]:
            return meanings.BROKEN_STREAM  # After a 200, `instrument` blames the caller only with a 4xx code.
        return classify(
            status,
            *(code for code in codes if code != status),
            *errors,
            failed=any(map(self._is_false, row.get("status", ()))),
            finish_reason=first.get("finish_reason", ""),
            grpc_status=first.get("grpc_status", ""),
            response_flags=first.get("response_flags", ""),
            method=first.get("method", ""),
            from_upstream=first.get("from_upstream") == "true",
            statuses=self._statuses,
        )


def _texts(field: str, key: str, column: LabelColumn, statuses: Statuses) -> LabelColumn:
    texts = ["" if text in _BLANKS and field != "response_flags" else text for text in column.values]
    # Under a key such as `success`, 1 and 0 are true and false.
    if field == "status" and _BOOLEAN_KEY.fullmatch(squash(key.rpartition(".")[2])):
        texts = [text if fold(text) in statuses else to_flag(text) or text for text in texts]
    elif field == "status":
        texts = ["" if text.lower() in _LEVELS and fold(text) not in statuses else text for text in texts]
    elif field == "from_upstream":
        texts = list(map(to_flag, texts))
    elif field == "method":
        texts = list(map(to_method, texts))
    elif field == "error":  # In an outage each line has its own text, which differs only in its ids.
        return LabelColumn.joined([LabelColumn(column.codes, list(map(_without_ids, texts)))])
    elif field == "code":
        texts = [text if _HTTP_CODE.fullmatch(text) else "" for text in texts]
    return LabelColumn(column.codes, texts)


def _without_ids(text: str) -> str:
    return _NUMBER.sub("0", text) if 40 < len(text) < 4000 else text


def to_method(text: str) -> str:
    """Return an HTTP method. The same key may also name an RPC's, or a function."""
    method = text[:10].upper()
    return method if method in ("GET", "POST", "HEAD", "OPTIONS", "PUT", "PATCH", "DELETE") else ""


def _by_field(columns: Sequence[RawColumn], values: Sequence[str]) -> dict[str, list[str]]:
    row: dict[str, list[str]] = {}
    for (field, _, _), text in zip(columns, values, strict=True):
        if text:
            row.setdefault(field, []).append(text)
    return row


def spell_error(value: Any) -> str:
    """Spell an error of any type. An object says only that there was one: its fields may say which."""
    if type(value) is list:
        return " ".join(to_text(item) or "error" for item in value[:10] if item is not None)
    if type(value) is dict:
        named = (item and names_error(to_text(item) or "error") for item in value.values())
        return "error" if any(named) else ""
    return to_text(value)


def _unknown_status_message(text: str) -> str:
    subject = f'the status "{text}"' if len(text) <= 24 and _SHOWABLE.fullmatch(text) else "a status"
    return f"{subject} is not known and counts as an error; say what it means under `statuses:` on the source"
