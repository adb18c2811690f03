"""Applies the rule for usage to columns, once for each set of counts that rows have."""

from collections.abc import Callable, Sequence

import numpy as np

from inferslo.collector.columns.texts import distinct_rows
from inferslo.instrument.token_counts import Count, reconcile
from inferslo.records import Floats, LabelColumn

MAX_TOKENS = 1e9

_WHOLES = ("input_tokens", "output_tokens")


def token_columns(counts: Sequence[Count], providers: Callable[[], LabelColumn]) -> dict[str, Floats]:
    """Return the fields that any row has. A count is NaN in the rows that lack it."""
    if len(counts) <= 2 and [field for field, _, _ in counts] == list(_WHOLES[: len(counts)]):
        return {field: values for field, _, values in counts}
    rows = len(counts[0][2])
    known = [LabelColumn((values == values).astype(np.int64), ("", "known")) for _, _, values in counts]
    reasons = any(field == "reasoning_tokens" for field, _, _ in counts)  # Providers differ in nothing else.
    provider = providers() if reasons else LabelColumn.constant("", rows)
    codes, kinds = distinct_rows([*known, provider], rows)
    columns: dict[str, Floats] = {}
    for code, (*has, name) in enumerate(kinds):
        some = np.flatnonzero(codes == code) if len(kinds) > 1 else slice(None)
        stated = [
            (field, key, values[some]) for (field, key, values), it in zip(counts, has, strict=True) if it
        ]
        for field, values in reconcile(stated, name).items():
            if field not in columns:
                columns[field] = np.full(rows, np.nan)
            columns[field][some] = np.minimum(values, MAX_TOKENS)
    return columns
