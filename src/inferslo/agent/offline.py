"""The engine driven by files instead of a clock, for `report` and `backtest`."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from inferslo.advice.advice import Advice
from inferslo.advice.sample import Sampled
from inferslo.agent.flaws import entry_notices, future_notice, spread
from inferslo.agent.hindsight import Hindsight
from inferslo.agent.spending.replay import spend_alerts
from inferslo.collector.contract import Decoded, Notice, Rejection
from inferslo.config.schema import Config
from inferslo.errors import UsageError
from inferslo.ledger.budgets import UNDATED, line_counts, minute_counts
from inferslo.ledger.profile import Profile
from inferslo.ledger.recorder import Recorder
from inferslo.ledger.store import Ledger
from inferslo.ledger.sums import ALL_TIME
from inferslo.records import Batch, Ints, Sample
from inferslo.reports.build import files_report
from inferslo.reports.exact import ExactPercentiles
from inferslo.reports.model import Report
from inferslo.slo.alerts import Alert
from inferslo.slo.replay import replay
from inferslo.slo.windows import Span, minute_of
from inferslo.units import MINUTE, format_count

_MOST_NOTICES = 20


class Offline:
    """Fill it with `add`, inside one transaction of the ledger, and then ask for a report or alerts."""

    def __init__(
        self, config: Config, ledger: Ledger, now: float, at: float | None = None, *, sampling: bool = False
    ) -> None:
        """`sampling` keeps what `advise` needs."""
        self._config = config
        self._objectives = tuple(objective for objective in config.objectives if not objective.synthetic)
        self._profile = replace(Profile.of(config), objectives=self._objectives)
        self._hindsight = Hindsight(ledger) if sampling else None
        self._ledger = ledger
        self._at = at
        self._latest_believable = max(now, at or now) + config.limits.clock_skew
        self._recorder = Recorder(ledger, self._objectives, config)
        self._exact = ExactPercentiles()
        self._minutes: Ints = np.array([UNDATED.start])
        self._notices: Counter[str] = Counter()
        self._rejected: Counter[tuple[str, str]] = Counter()
        self._examples: dict[tuple[str, str], Rejection] = {}
        self.requests = self.undated = self.ignored = 0
        self.first_at: float | None = None
        self.last_at: float | None = None

    def add(self, origin: str, decoded: Decoded) -> None:
        notices = list(decoded.notices)
        for batch in filter(len, decoded.batches):
            notices += self._add_batch(batch)
        self._recorder.record_rejected(spread(decoded.rejected.total(), self._minutes))
        self._minutes = self._minutes[-1:]
        self.ignored += decoded.ignored
        for notice in notices:
            self._notices[notice.message] += notice.count
        self._rejected.update({(origin, reason): lines for reason, lines in decoded.rejected.items()})
        for rejection in decoded.rejections:
            self._examples.setdefault((origin, rejection.reason), rejection)

    def findings(self) -> Iterator[str]:
        """Yield what the user should hear about the input."""
        for (origin, reason), lines in self._rejected.most_common(_MOST_NOTICES):
            first = self._examples.get((origin, reason))
            more = f" (and {format_count(lines - 1, 'more line')} like it)" if lines > 1 else ""
            yield (
                f"{origin}:{first.line}: line rejected: {first.message}{more}"
                if first
                else f"{origin}: {reason}"
            )
        for message, count in self._notices.most_common(_MOST_NOTICES):
            yield f"{message} ({format_count(count, 'time')})"
        if 0 < self.undated < self.requests:
            yield (
                f"{self.undated:,} of {self.requests:,} requests have no usable time, so they count in "
                "every window and raise no alert"
            )

    def report(self) -> Report:
        at = None if self.last_at is None else self._at or self.last_at
        return files_report(self._ledger, self._profile, at, self._exact.known())

    def backtest(self) -> tuple[list[Alert], float, float]:
        """Return the alerts, and when the replay starts and ends."""
        if self.first_at is None or self.last_at is None:
            raise UsageError(
                "no request has a usable time, which alerts depend on; map one with --field ts=NAME"
            )
        dated = Span(UNDATED.stop, ALL_TIME.stop)
        counts = {o.name: minute_counts(self._ledger, o, dated) for o in self._objectives}
        end = (minute_of(self.last_at) + 1) * MINUTE
        health = self._config.alerting.health()
        alerts = replay(self._objectives, counts, health, *line_counts(self._ledger, dated), end)
        return [*alerts, *spend_alerts(self._ledger, self._profile, self.first_at, end)], self.first_at, end

    def advise(
        self, alerts: Sequence[Alert], telemetry: Iterable[Sample], end: float
    ) -> tuple[list[Alert], list[Advice]]:
        """Return the alerts with their diagnoses, and the advice."""
        assert self._hindsight is not None
        return self._hindsight.advise(self._config, alerts, telemetry, end)

    def _add_batch(self, batch: Batch) -> Iterator[Notice]:
        if future := int(np.count_nonzero(batch.ts > self._latest_believable)):
            yield future_notice(future, self._config.limits)
        dated = (batch.ts >= UNDATED.stop * MINUTE) & (batch.ts <= self._latest_believable)
        ts = np.where(dated, batch.ts, UNDATED.start * MINUTE)
        entry = self._recorder.record(replace(batch, ts=ts), None if self._at is None else ts <= self._at)
        self._exact.add(batch)
        self.requests += len(batch)
        self.undated += len(batch) - int(dated.sum())
        if dated.any():
            self._minutes = entry.minute[dated]
            if self._hindsight is not None:
                self._hindsight.add(Sampled.of(entry.batch, entry.verdicts.values()).where(dated))
            self.first_at = min(float(ts[dated].min()), self.first_at or np.inf)
            self.last_at = max(float(ts.max()), self.last_at or 0)
        yield from entry_notices(entry, self._config.limits)
