"""Exports spans for some requests, and links histograms and alerts to those that arrived."""

import logging
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from prometheus_client.metrics_core import Metric

from inferslo.agent.protocols import AlertDetails, MetricSource, RequestListener, Service, Storage
from inferslo.catalogue.traces import TRACE_EXPORTS
from inferslo.collector.otlp.counting import SpanBatch
from inferslo.config.base import split_address
from inferslo.config.schema import Config
from inferslo.exporters.metrics.distributions import Distributions
from inferslo.exporters.metrics.exposition import family
from inferslo.exporters.traces.destination import Destination, find_destination
from inferslo.exporters.traces.sampling import Sampler
from inferslo.ledger.recorder import Entry
from inferslo.records import Labels, Outcome
from inferslo.slo.alerts import AlertKey
from inferslo.units import DAY, HOUR

if TYPE_CHECKING:
    from inferslo.exporters.traces.spans import Traced

_RELEVANT_SECONDS = {"page": HOUR, "ticket": DAY}
"""A trace older than this is likely to be of an earlier incident."""
_LOOPBACK = ("localhost", "127.0.0.1", "::1")

log = logging.getLogger(__name__)


def configured(
    storage: Storage, config: Config, instance: str, distributions: Distributions, *, proven: bool = False
) -> list[object]:
    destination = find_destination(config.traces, os.environ)
    if destination is None:
        return []
    if _is_this_agent(destination, config):
        # As when a server and its sidecar share their variables. Exemplars would lead nowhere.
        log.warning("no spans are exported, since %s is this agent; set traces.endpoint", destination.address)
        return []
    return [Tracing(storage, config, instance, distributions, destination, proven=proven)]


class Tracing(Service, RequestListener, MetricSource, AlertDetails):
    def __init__(
        self,
        storage: Storage,
        config: Config,
        instance: str,
        distributions: Distributions,
        destination: Destination,
        *,
        proven: bool,
    ) -> None:
        from inferslo.exporters.traces.backend import Backend
        from inferslo.exporters.traces.sender import Sender
        from inferslo.exporters.traces.spans import SpanMaker

        self._storage, self._distributions = storage, distributions
        self._settings = config.traces
        self._sampler = Sampler(self._settings, storage.clock())
        backend = Backend(destination, self._settings.headers, patient=proven)
        maker = SpanMaker(config.service, instance)
        self._sender = Sender(maker, backend, self._link, lambda: storage.log_errors(self), storage.lock)
        self._newest_bad: dict[tuple[str | None, Labels], Traced] = {}
        """By objective and group, of which the ledger admits a bounded number."""

    def start(self) -> None:
        self._sender.start()

    def stop(self) -> None:
        self._sender.stop()

    def on_entry(self, entry: Entry, now: float) -> None:
        if entry.batch.synthetic or isinstance(entry.batch, SpanBatch):
            return
        if kept := self._sampler.choose(entry, now):
            self._sender.add(kept)

    def details(self, key: AlertKey) -> Mapping[str, str]:
        traced = self._newest_bad.get((key.objective, key.group)) if key.kind == "burn" else None
        if traced is None or self._storage.clock() - traced.kept.ended_at > _RELEVANT_SECONDS[key.severity]:
            return {}
        details = {"trace_id": traced.trace_id}
        if template := self._settings.url_template:
            details["trace_url"] = template.replace("{trace_id}", traced.trace_id).replace(
                "{span_id}", traced.span_id
            )
        return details

    def metrics(self, now: float) -> Iterator[Metric]:
        yield family(TRACE_EXPORTS, (({"class": c, "result": r}, n) for (c, r), n in self._results().items()))

    def _results(self) -> Counter[tuple[str, str]]:
        results = Counter(self._sender.results())
        results.update({(kind, "not_sampled"): n for kind, n in self._sampler.passed_over.items()})
        return results

    def _link(self, exported: Sequence["Traced"]) -> None:
        with self._storage.lock:
            for traced in exported:
                kept = traced.kept
                if kept.request.outcome is Outcome.OK:  # The histograms hold no other.
                    ids = {"trace_id": traced.trace_id, "span_id": traced.span_id}
                    self._distributions.exemplify(kept.scope, kept.seconds, kept.ended_at, ids)
                for missed in kept.missed.items():
                    if kept.ended_at >= self._newest_bad.get(missed, traced).kept.ended_at:
                        self._newest_bad[missed] = traced


def _is_this_agent(destination: Destination, config: Config) -> bool:
    try:
        host, port = split_address(destination.address)
    except ValueError:
        return False
    own = [split_address(address) for address in (config.listen, config.otlp.grpc_listen) if address]
    return host in _LOOPBACK and any(p == port and h in (*_LOOPBACK, "0.0.0.0", "::") for h, p in own)
