"""Gives each line of a stream to its format, of which there may be several.

A line goes to the first format that claims it: the servers' formats in the order that they appeared, then
the generic ones. A line that none claims may prove another format. Nothing looks ahead, so blocks may be
cut anywhere.
"""

from collections.abc import Callable, Collection
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from inferslo.collector.columns.builder import Builder
from inferslo.collector.contract import Decoded
from inferslo.collector.formats import generic, servers
from inferslo.collector.formats.base import Format
from inferslo.collector.formats.delimited import Delimited
from inferslo.collector.formats.detection import (
    Doubts,
    first_proof,
    is_banner,
    known_formats,
    named_format,
)
from inferslo.collector.formats.generic import GENERIC
from inferslo.collector.formats.json_lines import JsonLines, parse_object
from inferslo.collector.formats.logfmt import Logfmt
from inferslo.collector.formats.merger import Merger
from inferslo.collector.formats.scanned import ScannedFormat
from inferslo.collector.framing.lines import Lines
from inferslo.collector.screening.pushed import PushedLines
from inferslo.config.limits import Limits
from inferslo.config.sources import Reading
from inferslo.records import Ints, Mask

Owners = NDArray[np.int8]
"""For each line, its format's index among the active ones."""
_UNCLAIMED, _IGNORED = -1, -2
_FIRST_LINES = 16
_DETECTED = tuple(kind for kind in servers.FORMATS if kind.name != "regex")


class Router:
    def __init__(
        self,
        reading: Reading,
        limits: Limits,
        states: dict[str, Any],
        doubts: Any,
        overlap: Any,
        pushed: PushedLines | None,
    ) -> None:
        """`states`, `doubts` and `overlap` resume a stream."""
        self._new_builder: Callable[[], Builder] = lambda: Builder(reading, limits, pushed)
        self.builder = self._new_builder()
        """The first format's, which also notes the keys of the lines before it."""
        self.doubts = msgspec.convert(doubts or {}, Doubts)
        self.active: list[Format] = []
        self.merger = Merger(self.active, overlap)
        named = named_format(reading)
        # An application's own lines are read beside its server's access lines, even if those were asked for.
        self._fixed = named is not None and not named.shares_stream
        kinds = [named] if named and self._fixed else [known_formats().get(name) for name in states]
        for kind in dict.fromkeys(filter(None, (*kinds, named))):
            self._start(kind, states.get(kind.name))

    @property
    def main(self) -> Format | None:
        """The format with the most requests so far."""
        return max(self.active, key=lambda one: self.merger.counts[one.name], default=None)

    @property
    def waiting(self) -> Collection[int]:
        return [line for one in self.active for line in one.waiting]

    @property
    def pending(self) -> bool:
        return self.merger.pending or any(one.pending for one in self.active)

    @property
    def is_frugal(self) -> bool:
        return len(self.active) == 1 and self.active[0].is_frugal

    def states(self) -> dict[str, Any]:
        return {one.name: one.state() for one in self.active}

    def hand_over(self) -> tuple[dict[str, Any], Any]:
        """Give up the servers' unfinished requests, and return them as `states` and `overlap`."""
        states = {one.name: one.state() for one in self.active if type(one) not in GENERIC}
        self.active[:] = [type(one)(one.builder) if one.name in states else one for one in self.active]
        return states, self.merger.hand_over()

    def read(self, lines: Lines, out: Decoded, *, document: bool) -> None:
        reach = _FIRST_LINES
        while lines:
            # The first format is usually proved at once, and every format would search the whole block.
            head = lines if self.active else lines.some(np.arange(min(reach, len(lines))))
            owners, found = self._assign(head, document)
            end, reach = found[0] if found else len(head), 16 * reach
            self._deliver(lines.some(np.arange(end)), owners[:end], out)
            lines = lines.some(np.arange(end, len(lines)))
            if found is None:
                continue
            self.doubts.excuse(out)
            new = self._start(found[1], None)
            for old in [one for one in self.active if one is not new and new.replaces(one)]:
                self.merger.replace(old, new, out)
            if isinstance(new, Delimited):
                # Which lines are a table's is known only from its header, which may follow a `sep=` line.
                count = min(1 + lines.data.lstrip(b'"').lower().startswith(b"sep="), len(lines))
                self.merger.read(lines, [(new, np.arange(count))], out)
                lines = lines.some(np.arange(count, len(lines)))

    def tick(self, now: float, out: Decoded) -> None:
        self.merger.conclude(lambda one: one.tick(now, out), now, out)

    def finish(self, out: Decoded) -> None:
        self.merger.conclude(lambda one: one.flush(out), np.inf, out)
        self.doubts.reject(self.builder, out)
        (self.main.builder if self.main else self.builder).conclude(out)
        for one in self.active:
            if one is not self.main:
                one.builder.report_doubts(out)

    def _start(self, kind: type[Format], state: Any) -> Format:
        self.active.append(kind(self._new_builder() if self.active else self.builder, state))
        return self.active[-1]

    def _assign(self, lines: Lines, document: bool) -> tuple[Owners, tuple[int, type[Format]] | None]:
        """Return whose each line is, up to the first that proves another format."""
        owners = np.full(len(lines), 0 if self._fixed else _UNCLAIMED, dtype=np.int8)
        if self._fixed:
            return owners, None
        active, found, end = set(map(type, self.active)), None, len(lines)
        scanned = next((one for one in self.active if isinstance(one, ScannedFormat)), None)
        if scanned and Delimited not in active:
            owners[scanned.fitting(lines)] = self.active.index(scanned)
        # Anything may stand inside a table's quotes, so it is asked first.
        for claiming, proving in (((Delimited,), ()), (_DETECTED, _DETECTED), ((JsonLines, Logfmt), GENERIC)):
            for place, one in enumerate(self.active):
                if type(one) in claiming and len(rows := np.flatnonzero(owners[:end] == _UNCLAIMED)):
                    owners[rows[self._claim(one, lines.some(rows))]] = place
            # A piece of a damaged JSON document may look like a header.
            new = [kind for kind in proving if kind not in active and not (document and kind is Delimited)]
            rows = np.flatnonzero(owners[:end] == _UNCLAIMED)
            if new and len(rows) and (proof := first_proof(lines.some(rows), new, self._proves)):
                end = int(rows[proof[0]])
                found = end, proof[1]
        return owners, found

    def _claim(self, one: Format, lines: Lines) -> Mask:
        if type(one) in GENERIC:
            return generic.claim(one, lines, among_chatter=self._talker() is not None)
        return one.claim(lines)

    def _proves(self, kind: type[Format], line: str) -> bool:
        if kind in GENERIC:
            return generic.proves(kind, line, self.builder, self.active)
        return kind.detect(line, self.builder)

    def _talker(self) -> int | None:
        """Return the first server's format among the active ones. Any other line may be that server's."""
        return next((place for place, one in enumerate(self.active) if type(one) not in GENERIC), None)

    def _deliver(self, lines: Lines, owners: Owners, out: Decoded) -> None:
        if not self.active:
            self.doubts.read(lines, self.builder, out)
            return
        if len(unclaimed := np.flatnonzero(owners == _UNCLAIMED)):
            self._place_unclaimed(lines, owners, unclaimed, out)
        shares = [(one, np.flatnonzero(owners == place)) for place, one in enumerate(self.active)]
        self.merger.read(lines, [(one, rows) for one, rows in shares if len(rows)], out)

    def _place_unclaimed(self, lines: Lines, owners: Owners, rows: Ints, out: Decoded) -> None:
        """A server's format ignores them or finds them damaged. Any other says why it cannot read them."""
        talker = self._talker()
        owners[rows] = len(self.active) - 1 if talker is None else talker
        if talker is None:
            banners = [row for row in rows.tolist() if is_banner(lines.text(row))]
            owners[banners] = _IGNORED
            out.ignored += len(banners)
        elif self.active[talker].shares_stream and not any(type(one) is JsonLines for one in self.active):
            # These may be an application's request lines, under names that have yet to be mapped.
            for row in rows[lines.holding([b'{"'])[rows]].tolist():
                if isinstance(record := parse_object(lines.text(row)), dict):
                    self.builder.note_keys(record)
