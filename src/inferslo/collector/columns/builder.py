"""Raw columns to a Batch, with a rejection or a notice for whatever is wrong in them."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np

from inferslo.collector.columns.missing_status import MissingStatus
from inferslo.collector.columns.names import names_for
from inferslo.collector.columns.numbers import BLANKS
from inferslo.collector.columns.outcomes import SHOW_FAILURES
from inferslo.collector.columns.records import gather
from inferslo.collector.columns.repeated_hour import RepeatedHour
from inferslo.collector.columns.table import Fault, Table
from inferslo.collector.columns.texts import LazyTexts, scalars_only, to_request_id, to_traceparent
from inferslo.collector.columns.units import unit_hint
from inferslo.collector.contract import Decoded
from inferslo.collector.findings import SAMPLES, UNSETTLED, naming, notify, plain_keys, reject
from inferslo.collector.framing.lines import Places
from inferslo.collector.screening.block import Block
from inferslo.collector.screening.pushed import PushedLines
from inferslo.collector.screening.sample import RecordOf
from inferslo.collector.screening.screen import Screen
from inferslo.collector.screening.where import chosen
from inferslo.config.limits import Limits
from inferslo.config.sources import DURATIONS, NO_KEY, TOKENS, Reading
from inferslo.records import Batch, BlindSpot, Ints, LabelColumn, Mask, Outcome

_EVIDENCE = (*DURATIONS, *TOKENS, "status")
_FIX = "map the log's own names with --field, as in --field latency_ms=NAME, or under `fields:` on the source"
_MAX_KEYS = 200
_ENOUGH_REQUESTS = 1000
"""After how many we say that a mapped key has not appeared, since a followed file never ends."""
_PATIENCE = 100
"""How many application log lines may come before we say that none was a request."""


class Builder:
    """One for each stream. A row's result never depends on the other rows."""

    def __init__(self, reading: Reading, limits: Limits, pushed: PushedLines | None = None) -> None:
        self.reading, self.limits = reading, limits
        self.names = names_for(tuple(reading.fields.items()), tuple(reading.where))
        self._screen = Screen(self.names, reading, pushed)
        self._missing_status = MissingStatus(is_push=pushed is not None)
        self._repeated = RepeatedHour()
        self.used: dict[str, list[str]] = {}
        """Each field that has been found, and the keys that it came from."""
        self.row_lines: list[tuple[Sequence[int], Ints]] | None = None
        """If a list, it is given the line numbers of each block that makes a batch, and the rows kept."""
        self._other_keys: set[str] = set()
        self._requests = self._other_lines = 0

    @property
    def unused_keys(self) -> list[str]:
        return sorted(plain_keys(self._other_keys))

    def note_keys(self, keys: Iterable[str]) -> None:
        """Remember some keys that hold no field, to suggest them for mapping."""
        if len(self._other_keys) < _MAX_KEYS:
            self._other_keys.update(islice((key for key in keys if len(key) < 100), _MAX_KEYS))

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
        record_of: RecordOf | None = None,
        blind_spots: Sequence[BlindSpot] = (),
    ) -> None:
        """Add requests that are columns of raw values: text, numbers, booleans or None.

        A column's name is the request line's (`latency_ms`, `status`, `start_ts`), another usual one,
        or one that the source maps. A format that does not know which of its rows are requests gives
        `record_of`, and has them screened.
        """
        if not len(places.numbers):
            return
        block = Block(columns, self.names.resolve(columns), len(places.numbers))
        if record_of:
            block = self._screen.with_marked_failures(block)
        origins = block.origins
        table = Table(block.columns, origins, block.rows, self.reading, self._repeated)
        numbers = table.numbers()
        numbers["ts"] = table.time(numbers["latency_seconds"], places.times)
        labels = table.labels(self.limits.label_length)
        table.endings(numbers, labels)
        for field, found_in in origins.items():
            keys = self.used.setdefault(field, [])
            keys += [key for key in map(str, found_in) if key not in keys and len(keys) < _MAX_KEYS]
        ok, can_fail = numbers["outcome"] == Outcome.OK.value, not origins.keys().isdisjoint(SHOW_FAILURES)
        wanted = chosen(self.reading.where, block, labels)
        if self._screen.told:
            table.is_request |= ~ok
        keep, unread = wanted & table.is_request & ~table.housekeeping(numbers), wanted & ~table.is_request
        if record_of:
            block.timed = ~np.isnan(numbers["latency_seconds"])
            for bare in (one for one in table.unitless if one.field == "latency"):
                block.timed |= bare.rows
            keep = self._screen.requests(
                block, keep, unread, ~ok, places.numbers, record_of, bool(self._other_keys)
            )
            unread &= ~self._screen.logged(block)
        self._account(keep, unread, places, out, record_of)
        keep = self._without_rejected(table, keep, ~ok, places, out)
        blind = self._missing_status.blind_rows(
            table.has_status,
            ok,
            keep,
            lambda row: can_fail and (not record_of or self._can_fail(record_of(row))),
        )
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
        if self.row_lines is not None:
            self.row_lines.append((places.numbers, rows))
        out.batches.append(
            Batch(
                labels=labels,
                request_ids=LazyTexts(ids, rows, to_request_id) if ids else None,
                call_ids=LazyTexts(calls, rows, to_request_id) if calls else None,
                traceparents=LazyTexts(parents, rows, to_traceparent) if parents else None,
                blind_spots=(*blind_spots, *self._screen.doubts(self.used, self._other_keys)),
                blind_rows=blind,
                names_only_failures=self._missing_status.trusted,
                **numbers,
            )
        )

    def conclude(self, out: Decoded) -> None:
        """The input has ended: say what was never found."""
        if not self.report_doubts(out) and not self._requests and 0 < self._other_lines < _PATIENCE:
            self._report_no_requests(out)
        if 0 < self._requests < _ENOUGH_REQUESTS:
            self._report_missing_keys(out)

    def report_doubts(self, out: Decoded) -> bool:
        """The input has ended: say what a setting has to settle, and return whether there is anything."""
        doubts = self._screen.doubts(self.used, self._other_keys, ended=True)
        for doubt in doubts:
            notify(out, UNSETTLED, f"{doubt.reason}; {doubt.fix}")
        return bool(doubts)

    def _can_fail(self, record: Mapping[str, Any]) -> bool:
        """Say whether a line has a key for an error, even one that is null."""
        origins = self.names.resolve(gather([dict(record)], self.names, lambda _: None))
        return not origins.keys().isdisjoint(SHOW_FAILURES)

    def _account(
        self, keep: Mask, unread: Mask, places: Places, out: Decoded, record_of: RecordOf | None
    ) -> None:
        """Reject the rows that hold nothing known, and count the others that are not kept as ignored."""
        for row in np.flatnonzero(unread).tolist():
            # Only a sample's message is kept, and naming keys is slow.
            named = (
                naming(record_of(row), "its") if record_of and out.rejected["not_a_request"] < SAMPLES else ""
            )
            message = f"the line has no duration, status or token count{named}; {_FIX}"
            reject(out, places.numbers[row], "not_a_request", message)
        out.ignored += (others := int(np.count_nonzero(~keep & ~unread)))
        if record_of or self.reading.where:
            before, self._other_lines = self._other_lines, self._other_lines + others
            if before < _PATIENCE <= self._other_lines and not self._requests and not keep.any():
                self._report_no_requests(out)

    def _without_rejected(self, table: Table, keep: Mask, failed: Mask, places: Places, out: Decoded) -> Mask:
        """Report the table's faults, and return the rows that count."""
        faults = table.rejections
        if table.unitless:
            unitless = np.logical_or.reduce([one.rows for one in table.unitless])
            faults = [Fault(unitless, "no_unit", unit_hint(table.unitless, keep)), *faults]
        for fault in faults:
            if (rejected := fault.rows & keep).any():
                for row in np.flatnonzero(rejected).tolist():
                    reject(out, places.numbers[row], fault.word, fault.message)
                self._screen.losses.reject(rejected, failed, fault.message)
                keep = keep & ~rejected
        self._screen.losses.keep(keep, failed)
        for fault in table.notices:
            notify(out, fault.word, fault.message, int(np.count_nonzero(fault.rows & keep)))
        return keep

    def _report_missing_keys(self, out: Decoded) -> None:
        for field, (key, _) in self.names.mapped.items():
            if field not in self.used and key != NO_KEY:
                keys = naming(self.unused_keys, "unused")
                notify(
                    out,
                    "missing_key",
                    f"{field} is mapped to {key}, which no line has had{keys}; check the name",
                )

    def _report_no_requests(self, out: Decoded) -> None:
        keys = naming(self.unused_keys, "unused")
        message = f"no line so far has a duration, a status or a token count{keys}; {_FIX}"
        if doubts := self._screen.doubts(self.used, self._other_keys):
            message = f"{doubts[0].reason}; {doubts[0].fix}"
        elif self.reading.where:
            named = ", ".join(self.reading.where)
            message = f"no request so far has the values asked of {named}{keys}; check --where, or `where:`"
        notify(out, "no_requests", message)
