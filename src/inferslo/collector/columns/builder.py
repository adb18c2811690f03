"""Raw columns to a Batch, with a rejection or a notice for whatever is wrong in them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np

from inferslo.collector.columns.missing_status import MissingStatus
from inferslo.collector.columns.names import names_for, squash
from inferslo.collector.columns.numbers import BLANKS
from inferslo.collector.columns.outcomes import SHOW_FAILURES
from inferslo.collector.columns.records import gather
from inferslo.collector.columns.table import Table
from inferslo.collector.columns.texts import LazyTexts, scalars_only, to_request_id, to_traceparent
from inferslo.collector.contract import Decoded
from inferslo.collector.findings import SAMPLES, naming, notify, plain_keys, reject
from inferslo.collector.framing.lines import Places
from inferslo.config.limits import Limits
from inferslo.config.sources import DURATIONS, TOKENS, Reading
from inferslo.records import Batch, LabelColumn, Mask, Outcome

_EVIDENCE = (*DURATIONS, *TOKENS, "status")
_CHATTER = frozenset(("msg", "message", "level", "levelname", "lvl", "severity", "loglevel", "event"))
_FIX = "map the log's own names with --field, as in --field latency_ms=NAME, or under `fields:` on the source"
_MOST_KEYS = 200
_ENOUGH_REQUESTS = 1000
"""After how many we say that a mapped key has not appeared, since a followed file never ends."""
_PATIENCE = 100
"""How many application log lines may come before we say that none was a request."""


class Builder:
    """One for each stream. A row's result never depends on the other rows."""

    def __init__(self, reading: Reading, limits: Limits) -> None:
        self.reading, self.limits = reading, limits
        self.names = names_for(tuple(reading.fields.items()))
        self.missing_status = MissingStatus()
        self.used: dict[str, list[str]] = {}
        """Each field that has been found, and the keys that it came from."""
        self._other_keys: set[str] = set()
        self._requests = self._chatter = 0

    @property
    def unused_keys(self) -> list[str]:
        return sorted(plain_keys(self._other_keys))

    def note_keys(self, keys: Iterable[str]) -> None:
        """Remember some keys that hold no field, to suggest them for mapping."""
        if len(self._other_keys) < _MOST_KEYS:
            self._other_keys.update(islice((key for key in keys if len(key) < 100), _MOST_KEYS))

    def is_request(self, record: dict[str, Any]) -> bool:
        """Say whether a record has a duration, a status or a token count."""
        if not any(map(self.names.needs, record)):
            return False
        columns = gather([record], self.names, lambda _: None)
        origins = self.names.resolve(
            [key for key, (value,) in columns.items() if value not in (None, *BLANKS)]
        )
        return any(field in origins for field in _EVIDENCE)

    def add(
        self,
        columns: Mapping[str, Sequence[Any]],
        places: Places,
        out: Decoded,
        keys_of: Callable[[int], Iterable[str]] | None = None,
    ) -> None:
        """Add requests that are columns of raw values: text, numbers, booleans or None.

        A column's name is the request line's (`latency_ms`, `status`, `start_ts`), another usual one,
        or one that the source maps. `keys_of` gives a row's keys, for rows that are not requests.
        """
        if not len(places.numbers):
            return
        origins = self.names.resolve(columns)
        table = Table(columns, origins, len(places.numbers), self.reading)
        numbers = table.numbers()
        numbers["ts"] = table.time(numbers["latency_seconds"], places.times)
        labels = table.labels(self.limits.label_length)
        table.endings(numbers, labels)
        keep = self._sift(table, places, out, keys_of or (lambda _: columns))
        if (checks := keep & table.housekeeping(numbers)).any():
            out.ignored += int(checks.sum())
            keep = keep & ~checks
        for field, found_in in origins.items():
            keys = self.used.setdefault(field, [])
            keys += [key for key in map(str, found_in) if key not in keys and len(keys) < _MOST_KEYS]
        ok, can_fail = numbers["outcome"] == Outcome.OK.value, not origins.keys().isdisjoint(SHOW_FAILURES)
        blind = self.missing_status.blind_rows(table.has_status, ok, keep, has_error_key=can_fail)
        rows = np.flatnonzero(keep)
        if not len(rows):
            return
        if len(rows) < len(keep):
            numbers = {name: column[rows] for name, column in numbers.items()}
            labels = {name: LabelColumn(column.codes[rows], column.values) for name, column in labels.items()}
        ids, calls, parents = (
            list(map(scalars_only, table.raw(name))) for name in ("request_id", "call_id", "traceparent")
        )
        if self._requests < _ENOUGH_REQUESTS <= self._requests + len(rows):
            self._report_missing_keys(out)
        self._requests += len(rows)
        out.batches.append(
            Batch(
                labels=labels,
                request_ids=LazyTexts(ids, rows, to_request_id) if ids else None,
                call_ids=LazyTexts(calls, rows, to_request_id) if calls else None,
                traceparents=LazyTexts(parents, rows, to_traceparent) if parents else None,
                blind_rows=blind,
                names_only_failures=self.missing_status.trusted,
                **numbers,
            )
        )

    def conclude(self, out: Decoded) -> None:
        """The input has ended: say what was never found."""
        if not self._requests and 0 < self._chatter < _PATIENCE:
            self._report_no_requests(out)
        if 0 < self._requests < _ENOUGH_REQUESTS:
            self._report_missing_keys(out)

    def _sift(
        self, table: Table, places: Places, out: Decoded, keys_of: Callable[[int], Iterable[str]]
    ) -> Mask:
        """Report the table's faults, and return the rows that count."""
        keep = table.is_request
        for row in np.flatnonzero(~keep).tolist():
            keys = list(keys_of(row))
            if _CHATTER.isdisjoint(keys) and _CHATTER.isdisjoint(map(squash, keys)):
                # Only a sample's message is kept, and naming keys is slow.
                named = naming(keys, "its") if out.rejected["not_a_request"] < SAMPLES else ""
                message = f"the line has no duration, status or token count{named}; {_FIX}"
                reject(out, places.numbers[row], "not_a_request", message)
                continue
            out.ignored += 1
            self._chatter += 1
            if self._chatter == _PATIENCE and not self._requests and not keep.any():
                self._report_no_requests(out)
        for fault in table.rejections:
            for row in np.flatnonzero(fault.rows & keep).tolist():
                reject(out, places.numbers[row], fault.word, fault.message)
            keep = keep & ~fault.rows
        for fault in table.notices:
            notify(out, fault.word, fault.message, int(np.count_nonzero(fault.rows & keep)))
        return keep

    def _report_missing_keys(self, out: Decoded) -> None:
        for field, (key, _) in self.names.mapped.items():
            if field not in self.used:
                keys = naming(self.unused_keys, "unused")
                notify(
                    out,
                    "missing_key",
                    f"{field} is mapped to {key}, which no line has had{keys}; check the name",
                )

    def _report_no_requests(self, out: Decoded) -> None:
        keys = naming(self.unused_keys, "unused")
        notify(out, "no_requests", f"no line so far has a duration, a status or a token count{keys}; {_FIX}")
