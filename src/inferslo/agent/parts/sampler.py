"""Polls the telemetry sources, each on a thread of its own, and hands on what they read."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from prometheus_client.metrics_core import Metric

from inferslo import catalogue
from inferslo.agent.parts.changes import Changes
from inferslo.agent.protocols import MetricSource, Service, Storage, Ticker
from inferslo.catalogue import telemetry as names
from inferslo.collector.telemetry.source import NothingToReadError, TelemetryError, TelemetrySource
from inferslo.exporters.metrics.exposition import family, single
from inferslo.ledger.sample_cells import Rollup
from inferslo.records import Labels, Sample
from inferslo.slo.windows import minute_of
from inferslo.units import printable

_STALE_INTERVALS = 3
_LEAST_STALE_SECONDS = 30

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Reading:
    """One attempt to read a source. A failed one has a problem and no samples."""

    source: str
    at: float
    samples: Sequence[Sample]
    problem: TelemetryError | None
    duration_seconds: float
    monotonic_at: float
    """The same moment as `at`, by `Clock.unstepped`."""


@dataclass(slots=True)
class _Polled:
    source: TelemetrySource
    last: Reading | None = None
    errors: int = 0
    problems: Changes = field(default_factory=lambda: Changes(None))


class Sampler(Service, Ticker, MetricSource):
    """Tests call `step`; the agent lets threads poll. Reading its state takes the engine's lock."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._polled: dict[str, _Polled] = {}
        self._listeners: list[Callable[[Reading], None]] = []
        self._specs = {spec.name: spec for specs in catalogue.topics().values() for spec in specs}
        self._rollup = Rollup()
        self._stored_minute = minute_of(storage.clock())
        self._dropped = 0
        self._stopping = threading.Event()

    def add(self, source: TelemetrySource) -> None:
        if self._polled.setdefault(source.name, _Polled(source)).source is not source:
            raise ValueError(f"two telemetry sources are named {source.name}")

    def listen(self, listener: Callable[[Reading], None]) -> None:
        """Have every reading of every source passed to `listener`, under the engine's lock."""
        self._listeners.append(listener)

    def latest(self, source: str, now: float) -> Sequence[Sample]:
        """Return what the source last read: nothing if that failed, or if it has since got stuck."""
        polled = self._polled[source]
        return polled.last.samples if polled.last and _fresh(polled, polled.last, now) else ()

    def start(self) -> None:
        for name, polled in self._polled.items():
            threading.Thread(target=self._run, args=[polled], name=f"telemetry {name}", daemon=True).start()

    def stop(self) -> None:
        """Does not wait for the threads, since a source may be stuck. They touch nothing afterwards."""
        with self._storage.lock:
            self._stopping.set()
            self._store()
        for polled in self._polled.values():
            polled.source.close()

    def step(self, *sources: str) -> None:
        """Read those of these sources, by default all, that are due by the engine's clock."""
        for polled in (self._polled[name] for name in sources or self._polled):
            if (
                not polled.last
                or self._storage.clock.unstepped() - polled.last.monotonic_at
                >= polled.source.interval_seconds
            ):
                self._poll(polled)

    def on_tick(self, now: float) -> None:
        if minute_of(now) != self._stored_minute:
            self._stored_minute = minute_of(now)
            self._store()

    def metrics(self, now: float) -> Iterator[Metric]:
        read = [
            ({"source": name}, polled, polled.last)
            for name, polled in self._polled.items()
            if polled.last and not isinstance(polled.last.problem, NothingToReadError)
        ]
        yield family(names.UP, ((k, float(_fresh(p, last, now) and not last.problem)) for k, p, last in read))
        yield family(names.DURATION, ((key, last.duration_seconds) for key, _, last in read))
        yield family(names.ERRORS, ((key, polled.errors) for key, polled, _ in read))
        yield single(names.DROPPED, self._dropped)
        series: dict[str, dict[Labels, float]] = {}
        for name in self._polled:
            for sample in self.latest(name, now):
                series.setdefault(sample.name, {})[sample.labels] = sample.value
        for name, values in series.items():
            yield family(self._specs[name], values.items())

    def _run(self, polled: _Polled) -> None:
        wait = 0.0
        while not self._stopping.wait(wait):
            took = self._poll(polled)
            wait = max(polled.source.interval_seconds - took, polled.source.interval_seconds / 4)

    def _poll(self, polled: _Polled) -> float:
        storage, name = self._storage, polled.source.name
        now, monotonic_at, started = storage.clock(), storage.clock.unstepped(), time.monotonic()
        samples: Sequence[Sample] = ()
        problem: TelemetryError | None = TelemetryError("an unexpected error", "please report it")
        with storage.log_errors(f"telemetry {name}"):
            try:
                samples, problem = polled.source.read(now), None
            except TelemetryError as error:
                # A copy, because the traceback would keep the whole reply alive.
                problem = type(error)(error.cause, error.fix)
        reading = Reading(name, now, samples, problem, time.monotonic() - started, monotonic_at)
        with storage.lock:
            if not self._stopping.is_set():
                self._take(polled, reading)
        return reading.duration_seconds

    def _take(self, polled: _Polled, reading: Reading) -> None:
        polled.last = reading
        polled.errors += not isinstance(reading.problem, NothingToReadError | None)
        _tell(polled, reading)
        self._rollup.add(reading.samples)
        for listener in self._listeners:
            with self._storage.log_errors(f"telemetry {reading.source}"):
                listener(reading)

    def _store(self) -> None:
        if minutes := self._rollup.take():
            dropped = sum(map(len, minutes.values()))
            with self._storage.log_errors(self):
                with self._storage.transaction():
                    refused = self._storage.ledger.samples.add(minutes)
                dropped = refused
            self._dropped += dropped


def _fresh(polled: _Polled, last: Reading, now: float) -> bool:
    limit = max(_STALE_INTERVALS * polled.source.interval_seconds, _LEAST_STALE_SECONDS)
    return now - last.at - last.duration_seconds <= limit


def _tell(polled: _Polled, reading: Reading) -> None:
    # One outage is one line, even if its timeouts and its errors take turns.
    kind = NothingToReadError if isinstance(reading.problem, NothingToReadError) else TelemetryError
    if not polled.problems.is_news(kind if reading.problem else None, reading.at):
        return
    name, problem = printable(reading.source), printable(str(reading.problem))
    if reading.problem is None:
        log.info("telemetry from %s can now be read", name)
    elif kind is NothingToReadError:
        log.info("%s", problem)
    else:
        log.warning("cannot read telemetry from %s: %s", name, problem)
