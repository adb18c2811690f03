"""Finds the key that holds a status or a latency under a name that we do not know."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from http import HTTPStatus
from typing import Any

import numpy as np

from inferslo.collector.columns.names import unit_in_name
from inferslo.collector.columns.numbers import to_numbers, to_seconds
from inferslo.collector.columns.texts import to_flag, to_text
from inferslo.collector.columns.units import UNIT_WORDS, likely_unit
from inferslo.collector.screening.sample import Example
from inferslo.collector.screening.words import word_set, words_of
from inferslo.config.sources import PER_SECOND

Values = Mapping[str, Sequence[Any]]
OfStatus = Callable[[str], str | None]
"""Returns the outcome that a word means, if it is a known one."""

_CODES = {str(code.value) for code in HTTPStatus} | {"499", "529"}
_ELSEWHERE = word_set(
    "db database sql cache redis max min limit limits budget config settings params parameters headers "
    "retry previous last level severity mean median avg std p50 p90 p95 p99"
)
_AMOUNTS = word_set(
    "len length size bytes count tokens token ms s time latency duration port id n num rate chars"
)
_OUTCOMES = word_set("status outcome result state code rc sc verdict disposition signature")
_SUCCESSES = word_set("ok success successful succeeded passed")
_FAILURE = re.compile(
    r"(?:^| )(?:errors?|errored|err|errmsg|exception|exc|fail|failed|failure|fault|traceback|stacktrace)"
    r"(?: (?:message|msg|text|str|code|type|kind|class|name|reason|details?|info|description|flag))?$"
)
_WHOLE = word_set("latency latencies duration elapsed took e2e rtt rt dur walltime runtime")
_UNITS = word_set("ms millis msec milliseconds s sec secs seconds us micros ns nanos time")
_PARTS = word_set(
    "timeout deadline ttl age uptime first ttft ttfb token tokens itl tpot per queue wait prefill decode "
    "prompt eval load connect dns tls audio video start started created at ts timestamp epoch unix date "
    "interval backoff offset arrival"
)
_TOTALS = word_set("total e2e end request response overall wall")


def values_by_key(examples: Iterable[Example], unused: Callable[[str], bool]) -> Values:
    found: defaultdict[str, list[Any]] = defaultdict(list)
    for example in examples:
        for key, value in example.values.items():
            found[key].append(value)
    return {
        key: values for key, values in found.items() if unused(key) and _ELSEWHERE.isdisjoint(words_of(key))
    }


def status_mapping(values: Values, of_status: OfStatus) -> str | None:
    """Return OURS=THEIRS for the key whose values are HTTP codes or say how something ended."""
    found = [
        (rank, -len(seen), key)
        for key, seen in values.items()
        if (rank := _status_rank(words_of(key), [to_text(value) for value in seen], of_status)) is not None
    ]
    return f"status={min(found)[-1]}" if found else None


def error_mapping(keys: Iterable[str]) -> str | None:
    """A failure may be too rare to be among the examples, so its key is known by name alone."""
    named = (key for key in keys if _FAILURE.search(" ".join(words_of(key))))
    found = [key for key in named if _ELSEWHERE.isdisjoint(words_of(key))]
    return f"error={min(found, key=lambda key: (len(key), key))}" if found else None


def latency_mapping(values: Values) -> str | None:
    """Return OURS=THEIRS, with the unit, for the key that best reads as the whole request's duration."""
    found = sorted(_durations(values))
    return found[-1][-1] if found else None


def _status_rank(words: Sequence[str], texts: list[str], of_status: OfStatus) -> int | None:
    if not words or words[-1] in _AMOUNTS:
        return None
    named = words[-1] in _OUTCOMES
    if _CODES.issuperset(texts):
        return 0 if named else 3 if "200" in texts and _AMOUNTS.isdisjoint(words) else None
    if all(map(to_flag, texts)):
        return 2 if words[-1] in _SUCCESSES else None
    known = [text for text in texts if text and not text[0].isdigit() and of_status(text) is not None]
    if named and 2 * len(known) >= len(texts):
        return 1
    return 4 if len(known) == len(texts) and "ok" in map(of_status, known) else None


def _durations(values: Values) -> Iterator[tuple[bool, bool, float, str]]:
    for key, seen in values.items():
        words = words_of(key)
        named = not _WHOLE.isdisjoint(words)
        numbers, field = to_numbers(seen), "latency"
        # A value such as `1200ms` says what it is under any name.
        spelled = all(type(value) is str and value.endswith("s") for value in seen)
        if not (named or spelled or (words and words[-1] in _UNITS)) or not _PARTS.isdisjoint(words):
            continue
        if not (numbers >= 0).all():
            seconds = to_seconds(seen, None)
        else:
            named_unit = (unit for unit in UNIT_WORDS if PER_SECOND[unit] == unit_in_name(" ".join(words)))
            unit = next(named_unit, None) or likely_unit("latency", numbers)
            seconds, field = to_seconds(seen, 1.0) / PER_SECOND[unit], f"latency_{unit}"
        # Instants are large, and much the same in every line.
        instants = not named and numbers.min() > 9e8 and numbers.max() < 1.01 * numbers.min()
        if (seconds >= 0).all() and seconds.any() and not instants:
            yield named, not _TOTALS.isdisjoint(words), float(np.median(seconds)), f"{field}={key}"
