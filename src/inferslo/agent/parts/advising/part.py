"""Feeds the advisor, runs its diagnosis every ten seconds, and puts the results in alerts and metrics."""

import logging
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from prometheus_client.metrics_core import Metric

from inferslo.advice.advice import Advice
from inferslo.advice.advisor import is_explained
from inferslo.advice.diagnosis import TELEMETRY
from inferslo.advice.evidence import RECENT_SECONDS, STEP_SECONDS
from inferslo.advice.explanation import explain
from inferslo.advice.history import USEFUL_SECONDS
from inferslo.advice.sample import Sampled
from inferslo.agent.clock import StepListener
from inferslo.agent.parts.advising.stored import StoredAdvisor
from inferslo.agent.parts.sampler import Reading
from inferslo.agent.protocols import (
    AlertDetails,
    AlertSource,
    MetricSource,
    RequestListener,
    Service,
    Storage,
    Ticker,
)
from inferslo.config.schema import Config
from inferslo.exporters.metrics.advice import advice_metrics
from inferslo.ledger.recorder import Entry
from inferslo.slo.alerts import AlertKey, Condition
from inferslo.units import printable

_MAX_LOOKS = 10

log = logging.getLogger(__name__)


class Advising(Service, RequestListener, Ticker, MetricSource, AlertSource, AlertDetails, StepListener):
    def __init__(
        self, storage: Storage, config: Config, open_keys: Collection[AlertKey], behind: Callable[[], bool]
    ) -> None:
        self._storage, self._config, self._open_keys, self._behind = storage, config, open_keys, behind
        self._stored = StoredAdvisor(storage, config)
        self.advisor = self._stored.advisor
        self.outside = self._stored.outside
        self._looked_at = -math.inf
        self._explained: set[AlertKey] = set()

    def hear(self, reading: Reading) -> None:
        self.advisor.history.add_telemetry(sample for sample in reading.samples if sample.name in TELEMETRY)

    def on_entry(self, entry: Entry, now: float) -> None:
        batch = entry.batch
        if batch.synthetic or (age := now - batch.ts.max()) >= USEFUL_SECONDS:
            return
        if age >= RECENT_SECONDS:
            batch = replace(batch, request_ids=None)  # They are slow to read, and these will be no examples.
        sampled = Sampled.of(batch, entry.verdicts.values()).thinned().between(now - USEFUL_SECONDS, now)
        if age < RECENT_SECONDS:
            self._stored.add(sampled)
        else:  # It serves the baseline alone, and would not be stored.
            self.advisor.history.add(sampled)

    def on_tick(self, now: float) -> None:
        # Half a backlog would look like traffic that has stopped.
        if abs(now - self._looked_at) >= STEP_SECONDS and not self._behind():
            self.look(now)

    def on_clock_step(self, seconds: float, now: float) -> None:
        self.advisor.controller.shift(seconds)
        for key, heard in self.outside.items():
            self.outside[key] = replace(heard, until=heard.until + seconds)

    def stop(self) -> None:
        with self._storage.lock:
            self.publish((), self._storage.clock())

    def look(self, now: float, starting: Collection[AlertKey] = ()) -> None:
        self._looked_at = now
        self._explained = {*self._open_keys, *starting}
        for lapsed in [key for key, heard in self.outside.items() if heard.until <= now]:
            del self.outside[lapsed]
        self.publish(self.advisor.look(now, self._explained, self.outside.values()), now)

    def publish(self, changes: Sequence[Advice], now: float) -> None:
        """Log and store advice that has started or ended. Call it outside any transaction."""
        for advice in changes:
            if advice.ended_at is None:
                log.warning("ADVICE: %s", printable(advice.sentence))
            else:
                log.info("LIFTED: %s", printable(advice.title))
        self._stored.save(changes, now)

    def conditions(self, now: float, open_keys: Collection[AlertKey]) -> Iterator[Condition]:
        if (severity := self._config.alerting.advice.severity) == "off":
            return
        for advice in self.advisor.controller.active:
            # With no fallback to move to, there is nothing for anyone to switch on.
            if advice.action and not (advice.parameters and not any(advice.parameters.values())):
                key = AlertKey("advice", severity, group=(("action", advice.action), *advice.scope))
                yield Condition(key, advice.sentence, {"cause": advice.cause, "until": advice.exit_condition})

    def on_conditions(self, keys: Sequence[AlertKey], now: float) -> None:
        """Diagnose alerts that are about to start. A page goes out once, so it cannot wait ten seconds."""
        for key in filter(is_explained, keys):
            starting = self._explained - set(self._open_keys)
            # Alerts of one kind that start together share a diagnosis, but each spend alert has its spender.
            shared = key.kind in {known.kind for known in starting}
            if key not in self._explained and (not shared or (key.trigger and len(starting) < _MAX_LOOKS)):
                self.look(now, [key, *starting])

    def details(self, key: AlertKey) -> Mapping[str, str]:
        if not is_explained(key):
            return {}
        return explain(key, self.advisor.findings, self.advisor.controller.active)

    def metrics(self, now: float) -> Iterator[Metric]:
        return advice_metrics(self._config.service, self.advisor.findings, self.advisor.controller.active)
