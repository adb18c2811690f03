"""One block's columns of text, each encoded once, and the rows that they show to be housekeeping."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from inferslo.collector.columns.names import Origin
from inferslo.collector.columns.outcomes import OUTCOME_FIELDS, RawColumn, spell_error, to_method
from inferslo.collector.columns.texts import distinct_rows, encode, starting_with, to_flag
from inferslo.instrument.label_values import to_label
from inferslo.instrument.routes import PROBE_REQUEST_ID, is_housekeeping, is_prober, split_request
from inferslo.records import Floats, LabelColumn, Mask

_ANY_TYPE = ("error", "finish_reason")
_REQUEST_LINE = re.compile(r"[A-Z]{3,7} /\S*+ HTTP/[\d.]++")


class TextFields:
    def __init__(
        self, columns: Mapping[str, Sequence[Any]], origins: Mapping[str, list[Origin]], rows: int
    ) -> None:
        self._columns, self._origins, self._rows = columns, origins, rows
        self._encoded: dict[str, LabelColumn] = {}

    def each(self, field: str) -> list[LabelColumn]:
        """Return a column for each of the field's origins, best first."""
        return [
            _request_lines(self._encode(origin.key)) if origin.implied else self._encode(origin.key)
            for origin in self._origins.get(field, ())
        ]

    def first(self, field: str) -> LabelColumn:
        return coalesced(self.each(field) or [LabelColumn.constant("", self._rows)])

    def has_any(self, *fields: str) -> Mask:
        found = np.zeros(self._rows, dtype=np.bool_)
        for column in map(self.first, fields):
            found |= np.array([bool(to_label(text)) for text in column.values])[column.codes]
        return found

    def about_outcomes(self) -> list[RawColumn]:
        keys = [(field, origin.key) for field in OUTCOME_FIELDS for origin in self._origins.get(field, ())]
        return [
            (field, key, encode(self._columns[key], spell_error) if field in _ANY_TYPE else self._encode(key))
            for field, key in keys
        ]

    def housekeeping(self, numbers: Mapping[str, Floats]) -> Mask:
        codes, calls = distinct_rows([self.first("method"), self.first("route")], self._rows)
        split = ((to_method(method), *split_request(path)) for method, path in calls)
        checks = [is_housekeeping(method or leading, route) for method, leading, route in split]
        rows = np.array(checks, dtype=np.bool_)[codes]
        if any(checks):  # Whatever its path, a call that used the model is inference.
            for name in ("ttft_seconds", "input_tokens", "output_tokens"):
                rows &= np.isnan(numbers[name])
            stated = self.first("is_request")
            rows &= np.array([to_flag(text) != "true" for text in stated.values])[stated.codes]
        for agents in self.each("user_agent"):
            rows |= np.array(list(map(is_prober, agents.values)), dtype=np.bool_)[agents.codes]
        for origin in self._origins.get("request_id", ()):
            rows |= starting_with(self._columns[origin.key], PROBE_REQUEST_ID)
        return rows

    def _encode(self, key: str) -> LabelColumn:
        if key not in self._encoded:
            self._encoded[key] = encode(self._columns[key])
        return self._encoded[key]


def _request_lines(column: LabelColumn) -> LabelColumn:
    """Anything else under `request` may be a prompt."""
    return LabelColumn(
        column.codes, [text if _REQUEST_LINE.fullmatch(text) else "" for text in column.values]
    )


def coalesced(columns: Sequence[LabelColumn]) -> LabelColumn:
    """Take each row's text from the first column that has one."""
    codes, texts = columns[0].codes, list(columns[0].values)
    for column in columns[1:]:
        if not all(texts):
            codes = np.where(np.array([not text for text in texts])[codes], column.codes + len(texts), codes)
            texts += column.values
    return LabelColumn(codes, texts)
