"""A log that the user describes with a regular expression."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from inferslo.collector.columns.builder import Builder
from inferslo.collector.contract import Decoded
from inferslo.collector.findings import notify, reject
from inferslo.collector.formats.base import Format
from inferslo.collector.formats.colour import plain_texts
from inferslo.collector.formats.servers.matcher import shared_matcher
from inferslo.collector.framing.lines import Lines

_PATIENCE = 100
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
        self._pattern = builder.reading.pattern or ""
        self._groups: Mapping[str, int] = re.compile(self._pattern).groupindex
        self._unmatched: int = state or 0
        """How many lines have come before the first match, or -1 when there is no more to say of that."""

    @classmethod
    def detect(cls, line: str, builder: Builder) -> bool:
        return False

    def state(self) -> Any:
        return self._unmatched

    def read(self, lines: Lines, out: Decoded) -> None:
        results = shared_matcher().search(self._pattern, plain_texts(lines))
        missed = [index for index, result in enumerate(results) if not result]
        for index in missed:
            if results[index] is None:
                out.ignored += 1
            else:
                reject(out, lines.numbers[index], "slow_pattern", _SLOW)
        if self._unmatched >= 0:
            self._unmatched += next((index for index, result in enumerate(results) if result), len(results))
            if self._unmatched >= _PATIENCE:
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
