"""Sends each probe on its schedule, within its token cap, and records how it went."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from prometheus_client.metrics_core import Metric

from inferslo.agent.parts.changes import Changes
from inferslo.agent.parts.probing import checks
from inferslo.agent.protocols import AlertDetails, MetricSource, Service, Storage
from inferslo.catalogue import probes as names
from inferslo.collector.contract import Decoded, Delivery
from inferslo.collector.probes import client
from inferslo.collector.probes.client import Measurement
from inferslo.collector.probes.marks import marks, new_request_id
from inferslo.config.probes import Probe
from inferslo.config.schema import Config
from inferslo.exporters.metrics.counters import stored_counter
from inferslo.exporters.metrics.exposition import family, single
from inferslo.ledger.probes import count_in_logs, probe_share, spend, spent_today
from inferslo.records import Batch
from inferslo.slo.alerts import AlertKey
from inferslo.slo.hung.probes import Result
from inferslo.slo.windows import trailing
from inferslo.units import HOUR

Listener = Callable[[Probe, Measurement | None], None]
"""Hears of each turn, on the probe's thread and without the lock. None is a turn that the cap skipped."""

log = logging.getLogger(__name__)


class _Probed(Decoded):
    @property
    def requests(self) -> int:
        """Nothing was read from a source, so the count of what sources deliver stays as it is."""
        return 0


@dataclass(slots=True)
class _Scheduled:
    probe: Probe
    cost: float
    """What to set aside for the next one: an estimate, or what the last one used if that was more."""
    started_at: float | None = None
    last: Measurement | None = None
    paused: bool = False
    results: Changes = field(default_factory=lambda: Changes(Result.OK))


class Prober(Service, MetricSource, AlertDetails):
    """Tests call `step`; the agent gives each probe a thread, so that a stuck one delays no other."""

    def __init__(self, storage: Storage, config: Config, listener: Listener) -> None:
        self._storage, self._config = storage, config
        self._listener = listener
        self._all = [_Scheduled(one, checks.estimated_tokens(one)) for one in config.probes]
        self._stopping = threading.Event()

    def start(self) -> None:
        for one in self._all:
            threading.Thread(
                target=self._run, args=[one], name=f"probe {one.probe.label}", daemon=True
            ).start()

    def stop(self) -> None:
        """A probe under way is not waited for. It records nothing, and its tokens stay spent."""
        with self._storage.lock:
            self._stopping.set()

    def step(self) -> None:
        """Send the probes that are due by the engine's clock."""
        for one in self._all:
            if one.started_at is None or abs(self._storage.clock() - one.started_at) >= one.probe.interval:
                self._turn(one)

    def details(self, key: AlertKey) -> Mapping[str, str]:
        paused = [one.probe.label for one in self._all if one.paused]
        concerned = key.kind in ("no_data", "hung", "probe_failing")
        return {"probes_at_token_cap": ", ".join(paused)} if paused and concerned else {}

    def metrics(self, now: float) -> Iterator[Metric]:
        ledger = self._storage.ledger
        keyed = [({"probe": one.probe.label}, one) for one in self._all]
        last = [(key, one.last) for key, one in keyed if one.last and not one.paused]
        yield stored_counter(self._storage.counters, names.RUNS)
        yield family(names.SUCCESS, ((key, float(one.result is Result.OK)) for key, one in last))
        yield family(names.DURATION, ((key, one.request.latency_seconds) for key, one in last))
        yield family(names.TTFT, ((key, one.request.ttft_seconds) for key, one in last))
        capped = [(key, one) for key, one in keyed if one.probe.kind != "http"]
        yield family(names.TOKENS_TODAY, ((key, spent_today(ledger, key["probe"], now)) for key, _ in capped))
        yield family(names.TOKEN_CAP, ((key, one.probe.daily_token_cap) for key, one in capped))
        yield family(names.PAUSED, ((key, float(one.paused)) for key, one in capped))
        share = probe_share(ledger, trailing(HOUR, now))
        yield single(names.SHARE, share.ratio if share else None)

    def _run(self, one: _Scheduled) -> None:
        wait = 0.0
        while not self._stopping.wait(wait):
            started = time.monotonic()
            with self._storage.log_errors(self):
                self._turn(one)
            wait = max(one.probe.interval - (time.monotonic() - started), 0)

    def _turn(self, one: _Scheduled) -> None:
        storage, measured = self._storage, None
        one.started_at = started_at = storage.clock()
        if self._reserve(one, started_at):
            request_id = new_request_id()
            measured = asyncio.run(_send(one.probe, request_id))
            with storage.lock, storage.log_errors(self):
                if self._stopping.is_set():
                    return
                _tell(one, measured, started_at)
                one.last = measured
                self._record(one, measured, request_id, started_at)
        self._listener(one.probe, measured)

    def _reserve(self, one: _Scheduled, now: float) -> bool:
        """Tokens are booked before they are used, so that an agent that keeps crashing cannot overspend."""
        storage, probe = self._storage, one.probe
        with storage.lock:
            if self._stopping.is_set() or not one.cost:
                return not self._stopping.is_set()
            paused = spent_today(storage.ledger, probe.label, now) + one.cost > probe.daily_token_cap
            if paused and not one.paused:
                text = "probe %s pauses until midnight UTC: another would pass its daily_token_cap of %d"
                log.warning(text, probe.label, probe.daily_token_cap)
            one.paused = paused
            if not paused:
                with storage.transaction():
                    spend(storage.ledger, probe.label, now, one.cost)
            return not paused

    def _record(self, one: _Scheduled, measured: Measurement, request_id: str, started_at: float) -> None:
        storage, name, now = self._storage, one.probe.label, self._storage.clock()
        request = replace(measured.request, ts=now, route=name, request_id=request_id)
        used = _tokens_used(measured, one.cost)
        with storage.transaction():
            storage.record(
                Delivery("probes", f"probe {name}", _Probed([Batch.of([request], synthetic=True)]))
            )
            storage.counters.add(names.RUNS, {(name, measured.result.value): 1})
            if used != one.cost:
                spend(storage.ledger, name, started_at, used - one.cost)
            if measured.sent and checks.in_logs(one.probe, self._config):
                count_in_logs(storage.ledger, name, now)
        # More than the cap could never be set aside, not even on a new day.
        one.cost = max(min(used, one.probe.daily_token_cap), checks.estimated_tokens(one.probe))


async def _send(probe: Probe, request_id: str) -> Measurement:
    # A new connection each time, as a new user would need.
    async with client.connect(probe) as http:
        return await client.measure(http, probe, probe.prompt, probe.max_tokens, marks(request_id))


def _tokens_used(measured: Measurement, reserved: float) -> float:
    """A request that timed out or broke off may have been served, and billed, all the same."""
    request = measured.request
    if request.input_tokens is not None and request.output_tokens is not None:
        return request.input_tokens + request.output_tokens
    refused = measured.status is not None and measured.status >= 300 and measured.result is not Result.TIMEOUT
    return reserved if measured.sent and not refused else 0


def _tell(one: _Scheduled, measured: Measurement, now: float) -> None:
    if not one.results.is_news(measured.result, now):
        return
    if measured.result is Result.OK:
        log.info("probe %s passes again", one.probe.label)
    else:
        log.warning("probe %s failed: %s", one.probe.label, measured.cause)
