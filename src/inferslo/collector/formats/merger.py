"""Collects the requests that a stream's formats find in a block, and passes on each of them once."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from inferslo.collector.contract import Decoded
from inferslo.collector.formats import servers
from inferslo.collector.formats.base import Format
from inferslo.collector.formats.delimited import Delimited
from inferslo.collector.formats.overlap import Held, Part, Times, Yielding
from inferslo.collector.formats.scanned import ScannedFormat
from inferslo.collector.formats.twins import Twins
from inferslo.collector.formats.unlogged import Unlogged
from inferslo.collector.framing.cells import Scalars
from inferslo.collector.framing.lines import Lines
from inferslo.records import MEASURES, Batch, BlindSpot, Ints, Request

_NO_ROWS = np.zeros(0, dtype=np.int64)


class _State(msgspec.Struct, omit_defaults=True):
    yielding: dict[str, Yielding] = {}
    unlogged: Unlogged = msgspec.field(default_factory=Unlogged)
    twins: Twins = msgspec.field(default_factory=Twins)


class Merger:
    def __init__(self, active: list[Format], state: Any) -> None:
        self._active = active
        self.state = msgspec.convert(state or {}, _State)
        self.counts: Counter[str] = Counter()
        """The requests passed on for each format."""

    @property
    def pending(self) -> bool:
        waiting = self.state.twins.pending or bool(self.state.unlogged.held)
        return waiting or any(one.pending for one in self.state.yielding.values())

    def read(self, lines: Lines, shares: list[tuple[Format, Ints]], out: Decoded) -> None:
        """Have each format read its lines, and add to `out` the requests that count."""
        held = self._held()
        parts = [part for one, rows in shares for part in self._read(one, lines, rows, out)]
        found = sum(len(part.batch) for part in parts)
        restarts = {
            one.name: rows[list(one.restarts(lines.some(rows)))] for one, rows in shares if one.yields
        }
        released = self._sift(parts, restarts)
        out.ignored += held + found - self._pass_on(parts, released, out) - self._held()

    def conclude(self, deliver: Callable[[Format], None], now: float, out: Decoded) -> None:
        """Collect what has waited too long. At the end of the input, `now` is infinite."""
        held = self._held()
        parts = [part for one in self._active for part in self._collect(one, deliver, out)]
        found = sum(len(part.batch) for part in parts)
        released = self._sift(parts, {}) + self.state.twins.expire(now)
        released += [(name, row) for name, one in self.state.yielding.items() for row in one.expire(now)]
        for one in (one for one in self._active if one.yields and one.shares_stream):
            released += [(one.name, row) for row in self.state.unlogged.expire(now)]
        out.ignored += held + found - self._pass_on(parts, released, out) - self._held()

    def hand_over(self) -> Any:
        state, self.state = self.state, _State()
        return state

    def replace(self, old: Format, new: Format, out: Decoded) -> None:
        self._active.remove(old)
        self.counts[new.name] += self.counts.pop(old.name, 0)
        if waiting := self.state.yielding.pop(old.name, None):
            if new.yields:
                self.state.yielding[new.name] = waiting
            else:
                out.ignored += waiting.count

    def _held(self) -> int:
        waiting = sum(seen.held is not None for seen in self.state.twins.recent)
        return (
            waiting + len(self.state.unlogged.held) + sum(one.count for one in self.state.yielding.values())
        )

    def _read(self, one: Format, lines: Lines, rows: Ints, out: Decoded) -> list[Part]:
        own = lines.some(rows)
        if isinstance(one, ScannedFormat) and own is lines:  # Its rows come in order, and its speed matters.
            return self._collect(one, lambda _: one.read(own, out), out)
        numbers = _array(own.numbers)
        if isinstance(one, Delimited) or (np.diff(numbers) > 0).all():

            def order(at: Ints) -> Ints:
                return rows.take(
                    numbers.searchsorted(at), mode="clip"
                )  # A row may begin in an earlier block.

            return self._collect(one, lambda _: one.read(own, out), out, order)
        # Lines that were joined from parts, or that came in one envelope, cannot be ordered by their numbers.
        start, indexed = len(out.rejections), Lines(own.data, range(len(own)), own.times)
        parts = self._collect(one, lambda _: one.read(indexed, out), out, rows.__getitem__)
        out.rejections[start:] = [replace(bad, line=own.numbers[bad.line]) for bad in out.rejections[start:]]
        return parts

    def _collect(
        self,
        one: Format,
        deliver: Callable[[Format], None],
        out: Decoded,
        order: Callable[[Ints], Ints] | None = None,
    ) -> list[Part]:
        """Take back the batches that the format adds. `order` turns line numbers into indexes."""
        start, parts, done = len(out.batches), [], 0
        origins = one.builder.row_lines = []
        deliver(one)
        rank = servers.FORMATS.index(type(one)) if type(one) in servers.FORMATS else -1
        for batch, (numbers, rows) in zip(out.batches[start:], origins, strict=True):
            places = order(_array(numbers)[rows]) if order else np.arange(done, done + len(batch))
            done += len(batch)
            parts.append(Part(one.name, rank, _with_spots(batch, one.blind_spots), places))
        del out.batches[start:]
        return parts

    def _sift(self, parts: list[Part], restarts: dict[str, Ints]) -> list[tuple[str, Held]]:
        vague = [one for one in self._active if one.yields]
        names = {one.name for one in vague}
        better = [part.order for part in parts if part.format not in names]
        as_read = [msgspec.structs.replace(part) for part in parts]  # Sifting takes rows out.
        released = self.state.twins.sift([part for part in parts if part.format not in names])
        for one in sorted(vague, key=lambda one: servers.FORMATS.index(type(one))):
            own = [part for part in parts if part.format == one.name]
            (part,) = own or [Part(one.name, 0, Batch.of([]), _NO_ROWS)]
            others, better = np.concatenate([_NO_ROWS, *better]), [*better, part.order]
            waiting = self.state.yielding.setdefault(one.name, Yielding())
            started = restarts.get(one.name, _NO_ROWS).tolist()
            if one.shares_stream:
                rivals = [each for each in parts if each is not part]
                timed = (each for each in as_read if each.format != one.name)
                times = _times(timed) if waiting.wants_times or started else None
                rows = self._sift_access_lines(waiting, part, rivals, others, started, times)
            else:
                rows = waiting.sift(part, others, started, one.may_be_embedded)
            released += [(one.name, row) for row in rows]
        return released

    def _sift_access_lines(
        self,
        waiting: Yielding,
        part: Part,
        rivals: list[Part],
        better: Ints,
        restarts: list[int],
        times: Times | None,
    ) -> list[Held]:
        """Every request has one of these, so their absence and their failures both say something."""
        unlogged, rows = self.state.unlogged, len(part.batch)
        released = unlogged.sift(part, rivals, restarts)
        had_failures = len(part.batch) < rows
        released += waiting.sift(part, better, restarts, True, times)
        if had_failures:
            waiting.drop_leading()
        failures, waiting.failures = waiting.failures, []
        return released + unlogged.add(failures)

    def _pass_on(self, parts: list[Part], released: Iterable[tuple[str, Held]], out: Decoded) -> int:
        rows: defaultdict[str, list[Request]] = defaultdict(list)
        for name, row in released:
            rows[name].append(Request(**row))
        spots = {one.name: one.blind_spots for one in self._active}
        batches = [(name, _with_spots(Batch.of(some), spots.get(name, ()))) for name, some in rows.items()]
        parts = sorted((part for part in parts if len(part.batch)), key=lambda part: part.order[0])
        for name, batch in (*batches, *((part.format, part.batch) for part in parts)):
            self.counts[name] += len(batch)
            out.batches.append(batch)
        return sum(map(len, rows.values())) + sum(len(part.batch) for part in parts)


def _times(parts: Iterable[Part]) -> Times:
    found: dict[int, tuple[float, float]] = {}
    for part in parts:
        ends = part.batch.ts
        spans = zip((ends - part.batch.latency_seconds).tolist(), ends.tolist(), strict=True)
        found.update(zip(part.order.tolist(), spans, strict=True))
    return found


def _array(numbers: Sequence[int]) -> Ints:
    if isinstance(numbers, range):
        return np.arange(numbers.start, numbers.stop, numbers.step)
    return np.asarray(numbers.array if isinstance(numbers, Scalars) else numbers, dtype=np.int64)


def _with_spots(batch: Batch, spots: Sequence[BlindSpot]) -> Batch:
    """Add a format's blind spots. One that hides a measure is kept to the successes that lack it."""
    whole, some = list(batch.blind_spots), dict(batch.blind_rows)
    for spot in spots:
        if spot.hides == "tokens":
            lacking = np.isnan(batch.input_tokens + batch.output_tokens)
        elif spot.hides == "slow_requests":
            lacking = np.isnan(batch.latency_seconds + batch.ttft_seconds)
        elif spot.hides in MEASURES:
            lacking = np.isnan(batch.measure(spot.hides))
        else:
            whole.append(spot)
            continue
        if (lacking := lacking & batch.ok).any():
            some[spot] = lacking
    return replace(batch, blind_spots=tuple(whole), blind_rows=some) if spots else batch
