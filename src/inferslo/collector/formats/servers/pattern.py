"""A log that the user describes with a regular expression."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from inferslo.collector.columns.builder import Builder
from inferslo.collector.contract import Decoded
from inferslo.collector.findings import notify, reject
from inferslo.collector.formats.base import Format
from inferslo.collector.formats.colour import plain_texts
from inferslo.collector.framing.lines import Lines
from inferslo.config.sources import compile_pattern

_Groups = tuple[str | None, ...] | None
"""A line's groups: None if it did not match, and empty if it timed out."""

_LINE_TIMEOUT_SECONDS = 0.1
_BLOCK_CPU_SECONDS = 2.0
_MAX_UNMATCHED_LINES = 100
_SLOW = (
    "`pattern:` took too long here and was stopped; start it with ^, and replace `.*` and repeats inside "
    r'repeats, such as (\w+ ?)+, with something that stops at a separator, such as \S+ or [^"]*'
)
_NO_MATCH = "`pattern:` has matched no line so far; try it on one line of the log, and check its quoting"


class Pattern(Format):
    name = "regex"
    notes = ("Lines that `pattern:` does not match are ignored, so make sure that it matches failures too.",)

    def __init__(self, builder: Builder, state: Any = None) -> None:
        super().__init__(builder)
        self._pattern = compile_pattern(builder.reading.pattern or "")
        self._groups: Mapping[str, int] = self._pattern.groupindex
        self._unmatched: int = state or 0
        """The lines before the first match, or -1 after a match or after the warning that there is none."""

    @classmethod
    def detect(cls, line: str, builder: Builder) -> bool:
        return False

    def state(self) -> Any:
        return self._unmatched

    def read(self, lines: Lines, out: Decoded) -> None:
        results = self._search_all(plain_texts(lines))
        missed = [index for index, result in enumerate(results) if not result]
        for index in missed:
            if results[index] is None:
                out.ignored += 1
            else:
                reject(out, lines.numbers[index], "slow_pattern", _SLOW)
        if self._unmatched >= 0:
            self._unmatched += next((index for index, result in enumerate(results) if result), len(results))
            if self._unmatched >= _MAX_UNMATCHED_LINES:
                self.flush(out)
        if len(missed) < len(results):
            self._unmatched = -1
            values: list[Sequence[Any]] = list(zip(*filter(None, results), strict=True))
            columns = {name: values[number - 1] for name, number in self._groups.items()}
            self.builder.note_keys(name for name in columns if not self.builder.names.wants(name))
            self.builder.add(columns, lines.places.without(missed), out)

    def flush(self, out: Decoded) -> None:
        if self._unmatched > 0:
            self._unmatched = -1
            notify(out, "no_requests", _NO_MATCH)

    def _search_all(self, texts: list[str]) -> list[_Groups]:
        """Match each line. Once the block has used up its CPU time, the remaining lines time out."""
        results: list[_Groups] = []
        search, now = self._pattern.search, time.monotonic
        deadline, cpu_deadline = now() + _BLOCK_CPU_SECONDS, time.thread_time() + _BLOCK_CPU_SECONDS
        for text in texts:
            # Reading the CPU clock takes a system call, so the wall clock is asked first.
            if now() > deadline and time.thread_time() > cpu_deadline:
                break
            try:
                # The arguments of `_retry`, by position, which saves a quarter of the time.
                found = search(text, None, None, False, False, _LINE_TIMEOUT_SECONDS)
                results.append(found.groups() if found else None)
            except (TimeoutError, MemoryError):
                results.append(self._retry(text))
        return results + [()] * (len(texts) - len(results))

    def _retry(self, text: str) -> _Groups:
        """Try until the line has had its time on the CPU: a throttled process times out on any line."""
        cpu_deadline = time.thread_time() + _LINE_TIMEOUT_SECONDS / 2
        while time.thread_time() < cpu_deadline:
            with suppress(TimeoutError, MemoryError):
                # Releasing the GIL for each line would let any busy thread hold up each line.
                found = self._pattern.search(text, concurrent=False, timeout=_LINE_TIMEOUT_SECONDS)
                return found.groups() if found else None
        return ()
