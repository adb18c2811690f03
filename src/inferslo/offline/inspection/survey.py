"""Reads one log and counts what it holds."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from inferslo.collector.calls.files import FileJoiner
from inferslo.collector.calls.output import Joined
from inferslo.collector.contract import Decoded, Rejection
from inferslo.collector.decoder import StreamDecoder
from inferslo.collector.files import LogFile
from inferslo.collector.framing.encoding import Transcoder
from inferslo.config.schema import Config
from inferslo.ledger.pricing.pricer import Pricer
from inferslo.records import FLAGS, LABELS, MEASURES, NO_STATUS, NUMBERS, Batch, BlindSpot, Outcome
from inferslo.slo.blind_spots import lacking_latency
from inferslo.slo.judge import judge
from inferslo.slo.objective import Objective

FIELDS = (*(name.removesuffix("_seconds") for name in NUMBERS), "status", *LABELS, *FLAGS)
_SOURCES = {"ts": ("ts", "start_ts"), "status": ("status", "error")}
_SAMPLED = 100_000
_MAX_NOTICES = 20


@dataclass(slots=True)
class Coverage:
    """How much of a log one objective can judge."""

    objective: Objective
    judged: int = 0
    unmeasured: Counter[str] = field(default_factory=Counter)
    """By measure, the successful requests that lack it."""
    blind: Counter[BlindSpot] = field(default_factory=Counter)
    """By cause, the requests that could only have been good."""


class Survey:
    def __init__(self, file: LogFile, config: Config, advance: Callable[[int], None]) -> None:
        self.file = file
        self.requests = self.ignored = 0
        self.outcomes: Counter[str] = Counter()
        self.known: Counter[str] = Counter()
        """For each field, how many requests have it."""
        self.period: tuple[float, float] | None = None
        self.rejected: Counter[str] = Counter()
        self.examples: dict[str, Rejection] = {}
        self.notices: Counter[tuple[str, str]] = Counter()
        self.coverage = [Coverage(objective) for objective in config.objectives if not objective.synthetic]
        self.blind: Counter[BlindSpot] = Counter()
        """How many requests have each blind spot."""
        self._names_only_failures = False
        self._measured: dict[str, list[float]] = {measure: [] for measure in MEASURES}
        decoder, transcoder = StreamDecoder(file.source, config.limits), Transcoder()
        joiner = FileJoiner(Pricer(config.cost))
        for decoded in file.decode(decoder, advance=advance, transcoder=transcoder):
            self._add(decoded)
            for batch in filter(len, decoded.batches):
                self._add_calls(joiner.add(file.name, batch))
        self._add_calls(joiner.finish())
        self.detected, self.encoding = decoder.detected, transcoder.encoding
        if self._names_only_failures:
            self.known["status"] += self.blind.pop(NO_STATUS, 0)
            for coverage in self.coverage:
                coverage.judged += coverage.blind.pop(NO_STATUS, 0)

    @property
    def found(self) -> list[str]:
        return [name for name in FIELDS if self.known[name]]

    def origins(self, name: str) -> Sequence[str]:
        """Return where in the log a field comes from."""
        keys = [key for part in _SOURCES.get(name, (name,)) for key in self.detected.mapping.get(part, ())]
        if name in self.file.source.labels:
            keys.append("`labels:`")
        elif name == "ts" and self.detected.wrapper and (not keys or self.detected.wrapper != "compose"):
            keys.append("the wrapper's time")
        return keys

    def p95_seconds(self, measure: str) -> float | None:
        """Of the first successful requests."""
        return float(np.quantile(self._measured[measure], 0.95)) if self._measured[measure] else None

    def _add(self, decoded: Decoded) -> None:
        self.ignored += decoded.ignored
        self.rejected += decoded.rejected
        for rejection in decoded.rejections:
            self.examples.setdefault(rejection.reason, rejection)
        for notice in decoded.notices:
            if len(self.notices) < _MAX_NOTICES or (notice.kind, notice.message) in self.notices:
                self.notices[notice.kind, notice.message] += notice.count

    def _add_calls(self, parts: Iterable[Joined]) -> None:
        for batch in (batch for joined in parts for _, batch in joined.batches):
            self._count(batch)
            for coverage in self.coverage:
                verdicts = judge(coverage.objective, batch)
                coverage.judged += int(verdicts.judged.sum())
                coverage.unmeasured += {name: int(rows.sum()) for name, rows in verdicts.unmeasured.items()}
                coverage.blind += {spot: int(rows.sum()) for spot, rows in verdicts.blind.items()}

    def _count(self, batch: Batch) -> None:
        self.requests += len(batch)
        spots = lacking_latency(batch) | batch.blind()
        if any(spot.hides == "failures" for spot in batch.blind_spots):
            spots.pop(NO_STATUS, None)
        self.blind += {spot: int(rows.sum()) for spot, rows in spots.items()}
        hidden = [rows for spot, rows in spots.items() if spot.hides == "failures"]
        self.known["status"] += len(batch) - int(np.any(hidden, axis=0).sum())
        self._names_only_failures |= batch.names_only_failures
        self.outcomes += {Outcome(code).word: int(n) for code, n in enumerate(np.bincount(batch.outcome))}
        for name in NUMBERS:
            self.known[name.removesuffix("_seconds")] += int(np.isfinite(getattr(batch, name)).sum())
        for name, column in batch.labels.items():
            self.known[name] += int(np.array(list(map(bool, column.values)))[column.codes].sum())
        if len(dated := batch.ts[np.isfinite(batch.ts)]):
            ends = (*(self.period or ()), float(dated.min()), float(dated.max()))
            self.period = min(ends), max(ends)
        for measure, sample in self._measured.items():
            seconds = batch.measure(measure)
            sample += seconds[batch.ok & np.isfinite(seconds)][: _SAMPLED - len(sample)].tolist()
