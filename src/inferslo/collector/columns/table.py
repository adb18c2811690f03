"""One block's raw columns, read field by field."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from inferslo.collector.columns.names import Origin, squash
from inferslo.collector.columns.numbers import AMBIGUOUS, NO_UNIT, UNUSABLE, to_numbers, to_seconds
from inferslo.collector.columns.outcomes import Endings
from inferslo.collector.columns.repeated_hour import RepeatedHour
from inferslo.collector.columns.text_fields import TextFields, coalesced
from inferslo.collector.columns.texts import to_flag
from inferslo.collector.columns.times import to_instants
from inferslo.collector.columns.tokens import MAX_TOKENS, token_columns
from inferslo.collector.columns.units import Unitless
from inferslo.config.sources import DURATIONS, TOKEN_CLUES, TOKENS, Reading
from inferslo.instrument.label_values import to_label
from inferslo.instrument.routes import to_route
from inferslo.instrument.token_counts import listed_count
from inferslo.instrument.usage_paths import LISTS
from inferslo.records import ATTEMPT_COLUMNS, ERROR_KIND, FLAGS, LABELS, Floats, LabelColumn, Mask, Outcome
from inferslo.units import DAY

_LARGEST = {
    **dict.fromkeys(DURATIONS, 7.0 * DAY),
    **dict.fromkeys(TOKENS + TOKEN_CLUES, MAX_TOKENS),
    "cost_usd": 1e6,
    "attempts": 1e6,
}
"""Anything more is a wrong unit or a sentinel, and one such value would swamp a sum."""
_ZERO_IF_UNKNOWN = ("responsecost", "spend")
"""LiteLLM's names for a cost, which is 0 for a model that it has no price for."""


class Fault(Struct, frozen=True):
    """What is wrong with some rows: the kind of a notice, or the reason for a rejection."""

    rows: Mask
    word: str
    message: str


class Table:
    def __init__(
        self,
        columns: Mapping[str, Sequence[Any]],
        origins: Mapping[str, list[Origin]],
        rows: int,
        reading: Reading,
        repeated: RepeatedHour | None = None,
    ) -> None:
        self._repeated = repeated
        self._columns, self._origins, self._reading = columns, origins, reading
        self._unknown = np.full(rows, np.nan)
        self._latency = self._unknown
        self._texts = TextFields(columns, origins, rows)
        self.is_request = np.zeros(rows, dtype=np.bool_)
        """The rows with a duration, a status or a token count among the fields read so far."""
        self.has_status = np.zeros(rows, dtype=np.bool_)
        self.unitless: list[Unitless] = []
        self.notices: list[Fault] = []
        self.rejections: list[Fault] = []

    def raw(self, field: str) -> list[Sequence[Any]]:
        return [self._columns[origin.key] for origin in self._origins.get(field, ())]

    def numbers(self) -> dict[str, Any]:
        """Read every number of a Batch but `ts`."""
        numbers = {f"{field}_seconds": self.number(field) for field in DURATIONS}
        return numbers | self._tokens() | {field: self.number(field) for field in ("cost_usd", "attempts")}

    def labels(self, longest: int) -> dict[str, LabelColumn]:
        return {
            name: found for name in LABELS + FLAGS + ATTEMPT_COLUMNS if (found := self.label(name, longest))
        }

    def number(self, field: str) -> Floats:
        """Read a duration or the cost. The latency comes before the ttft, which it bounds."""
        merged = self._unknown
        # The two may be timed by different hands, so a little over the latency is believed.
        largest = np.fmin(2 * self._latency + 1, _LARGEST[field]) if field == "ttft" else _LARGEST[field]
        for origin in self._origins.get(field, ()):
            if origin.implied and not np.isnan(merged).any():
                continue
            numbers, wanted = self._convert(field, origin), np.isnan(merged)
            if field in DURATIONS:
                self.is_request |= ~np.isnan(numbers)
            if (bad := (numbers < 0) | (numbers > largest)).any():
                self._explain(field, origin, numbers, bad & wanted)
                numbers[bad] = np.nan
            if field == "cost_usd" and squash(origin.key.rpartition(".")[2]) in _ZERO_IF_UNKNOWN:
                hit = self._texts.first("cache_hit")
                free = np.array([to_flag(text) == "true" for text in hit.values])[hit.codes]
                numbers[(numbers == 0) & ~free] = np.nan
            merged = numbers if merged is self._unknown else np.where(wanted, numbers, merged)
        if field == "latency":
            self._latency = merged
        return merged

    def time(self, latency: Floats, stand_ins: Sequence[Any] | None) -> Floats:
        """Read when each request ended."""
        ts = self._unknown
        for field in ("ts", "start_ts"):
            for origin in self._origins.get(field, ()):
                wait = np.nan_to_num(latency) if field == "start_ts" else 0.0
                ts = self._fill_times(ts, self._columns[origin.key], origin.key, wait)
        return ts if stand_ins is None else self._fill_times(ts, stand_ins, "the wrapper's time", 0.0)

    def endings(self, numbers: dict[str, Any], labels: dict[str, LabelColumn]) -> None:
        """Add `outcome` to the numbers and `error_kind` to the labels."""
        rows = len(self._unknown)
        endings = Endings(self._texts.about_outcomes(), rows, self._reading.statuses)
        self.notices += [Fault(some, "unknown_status", text) for some, text in endings.unknown_statuses()]
        self.has_status = endings.has_status
        self.is_request |= endings.has_status
        if (failed := ~self.is_request & (endings.outcome != Outcome.OK.value)).any():
            # An application logs other errors too, which name no request.
            self.is_request |= failed & self._texts.has_any("route", "model", "request_id")
        if (endings.outcome == Outcome.CANCELLED.value).any() or "response_bytes" in self._origins:
            clues = {field: self._clue(field) for field in ("response_bytes", "stall_ms")}
            stream = labels.get("stream") or LabelColumn.constant("", rows)
            endings.time_out_waits(numbers | clues, stream, self._reading.timeout_after)
        numbers["outcome"] = endings.outcome
        if kinds := endings.error_kinds():
            labels[ERROR_KIND] = kinds
        if (route := labels.get("route")) and (guesses := endings.guesses()).any():
            # A scanner's paths would crowd out the real routes.
            labels["route"] = LabelColumn(
                np.where(guesses, len(route.values), route.codes), [*route.values, ""]
            )

    def housekeeping(self, numbers: Mapping[str, Floats]) -> Mask:
        """Return the rows that are probes, health checks, look-ups or upkeep."""
        return self._texts.housekeeping(numbers)

    def label(self, field: str, longest: int) -> LabelColumn | None:
        """Read a label or a flag, or return None if no row has it."""
        clean: Callable[[str], str] = (
            to_flag if field in (*FLAGS, "will_retry") else to_route if field == "route" else to_label
        )
        columns = [LabelColumn(raw.codes, list(map(clean, raw.values))) for raw in self._texts.each(field)]
        if default := self._reading.labels.get(field):
            columns.append(LabelColumn.constant(default, len(self._unknown)))
        columns = [column for column in columns if any(column.values)]
        if not columns:
            return None
        merged = coalesced(columns)
        codes, texts = merged.codes, merged.values
        if max(map(len, texts)) > longest:
            message = f"{field} was cut to {longest} characters; shorten it, or raise limits.label_length"
            self.notices.append(
                Fault(np.array([len(text) > longest for text in texts])[codes], "long_label", message)
            )
            texts = [text[:longest] for text in texts]
        return LabelColumn(codes, texts)

    def _tokens(self) -> dict[str, Floats]:
        counts = []
        for field in (*TOKENS, *TOKEN_CLUES):
            wanted = np.ones(len(self._unknown), dtype=np.bool_)
            for origin in self._origins.get(field, ()):
                numbers = self._convert(field, origin)
                if field in TOKENS:
                    self.is_request |= ~np.isnan(numbers)
                if (bad := (numbers < 0) | (numbers > _LARGEST[field])).any():
                    self._explain(field, origin, numbers, bad & wanted)
                    numbers[bad] = np.nan
                wanted &= np.isnan(numbers)
                counts.append((field, origin.key, numbers))
        found = token_columns(counts, self._provider)
        return {field: found.get(field, self._unknown) for field in TOKENS}

    def _provider(self) -> LabelColumn:
        default = LabelColumn.constant(self._reading.labels.get("provider", ""), len(self._unknown))
        return coalesced([*self._texts.each("provider"), default])

    def _clue(self, field: str) -> Floats:
        """Read a number that only helps to tell the outcome, so that a bad one needs no notice."""
        found = [to_numbers(values, None, whole=field == "response_bytes") for values in self.raw(field)[:1]]
        return found[0] if found else self._unknown

    def _convert(self, field: str, origin: Origin) -> Floats:
        values, mark = self._columns[origin.key], self._reading.decimal_mark
        if origin.key.rpartition(".")[2] in LISTS:
            values = [listed_count(origin.key, items) for items in values]
        if field not in DURATIONS:
            return to_numbers(values, mark, whole=field.endswith("_tokens"))
        if origin.minus is None:
            return to_seconds(values, origin.per_second, mark)
        (end, end_is_time), (start, start_is_time) = (
            self._operand(self._columns[key], origin.per_second) for key in (origin.key, origin.minus)
        )
        with np.errstate(all="ignore"):
            # Rounding takes off the error of subtracting two large floats, so that limits stay inclusive.
            seconds = np.where(
                end_is_time & start_is_time,
                np.round(end - start, 6),
                (end - start) / (origin.per_second or 1),
            )
        if origin.implied:
            return np.where(end_is_time & start_is_time, seconds, np.nan)
        seconds[(end < 0) | (start < 0) | (end_is_time != start_is_time)] = UNUSABLE
        if origin.per_second is None:
            seconds[(seconds > 0) & ~end_is_time] = NO_UNIT
        return np.where(np.isnan(end) | np.isnan(start), np.nan, seconds)

    def _operand(self, values: Sequence[Any], per_second: float | None) -> tuple[Floats, Mask]:
        """Read one side of a difference, and say which rows are calendar times and so in seconds."""
        numbers = to_numbers(values, self._reading.decimal_mark)
        is_time = numbers == UNUSABLE if per_second else np.ones(len(values), dtype=np.bool_)
        if is_time.any():
            instants = to_instants(values, self._reading)[0]
            is_time &= instants > 0
            numbers = np.where(is_time, instants, numbers)
        return numbers, is_time

    def _explain(self, field: str, origin: Origin, numbers: Floats, bad: Mask) -> None:
        if (unitless := bad & (numbers == NO_UNIT)).any():
            sizes = self._convert(field, Origin(origin.key, 1.0, origin.minus))
            self.unitless.append(Unitless(field, str(origin), unitless, sizes))
        either = (
            f"{origin} holds a number such as 1,234, where the mark could be decimal or group thousands; "
            "set `decimal_mark: point` or `decimal_mark: comma` on the source"
        )
        unusable = (
            f"{origin} is negative, absurdly large or not a number, so {field} is unknown for that request; "
            "check what the service writes there, and its unit"
        )
        self.rejections.append(Fault(bad & (numbers == AMBIGUOUS), "ambiguous_number", either))
        self.notices.append(Fault(bad, "unusable_value", unusable))

    def _fill_times(self, ts: Floats, values: Sequence[Any], key: str, wait: Floats | float) -> Floats:
        wanted = np.isnan(ts)
        if not wanted.any():
            return ts
        instants, zoneless = to_instants(values, self._reading, self._repeated)
        if zoneless.any():
            message = (
                f"{key} has no time zone and is read as this machine's local time; if the log is from "
                "another zone, name it with --timezone ZONE, or `timezone:` on the source"
            )
            self.notices.append(Fault(zoneless & wanted, "zoneless_time", message))
        if (bad := instants < 0).any():
            either = (
                f"{key} holds a date such as 01/02/2026, where either number could be the month; "
                "set `date_order: day_first` or `date_order: month_first` on the source"
            )
            unusable = (
                f"{key} is not a date and time, so it is not used for that request; "
                "write it as 2026-03-01T12:00:00Z or epoch seconds, describe it with `time_format:`, "
                "or choose another key with --field ts=NAME"
            )
            self.rejections.append(Fault(wanted & (instants == AMBIGUOUS), "ambiguous_date", either))
            self.notices.append(Fault(wanted & bad, "unusable_time", unusable))
            instants[bad] = np.nan
        return np.where(wanted, instants + wait, ts)
