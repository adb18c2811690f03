"""Fills a temporary ledger from saved files, for `report` and `backtest`."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from glob import has_magic

import numpy as np

from inferslo.advice.advice import Advice
from inferslo.advice.sample import Sampled
from inferslo.collector.calls.files import FileJoiner
from inferslo.collector.calls.output import Joined
from inferslo.config.schema import Config
from inferslo.errors import UsageError
from inferslo.ledger.blind_spots import unseen
from inferslo.ledger.budgets import DATED, UNDATED, line_counts, minute_counts
from inferslo.ledger.ingest.delivery import Decoded, Delivery, Notice, Rejection
from inferslo.ledger.ingest.pipeline import Pipeline
from inferslo.ledger.profile import Profile
from inferslo.ledger.recorder import Entry
from inferslo.ledger.store import Ledger
from inferslo.ledger.sums import ALL_TIME
from inferslo.offline.backtest_advice import BacktestAdvice
from inferslo.offline.dating import FileDating
from inferslo.offline.postmortem import Postmortem
from inferslo.offline.spend_alerts import spend_alerts
from inferslo.records import Batch, Sample
from inferslo.reports.build import Past, build
from inferslo.reports.exact import ExactPercentiles
from inferslo.reports.model import Report
from inferslo.reports.time_arguments import TimeArguments
from inferslo.reports.time_range import TimeRange
from inferslo.slo.alerts import Alert
from inferslo.slo.bursts import Ticks
from inferslo.slo.health import HealthPolicy
from inferslo.slo.replay import replay
from inferslo.slo.traffic.history import HISTORY_MINUTES
from inferslo.slo.traffic.refused import RefusedRule, explains
from inferslo.slo.windows import Span, minute_of
from inferslo.units import DAY, MINUTE, format_count

_MAX_NOTICES = 20
_MAX_REFUSAL_ROWS = 300_000
_CLEARING_MINUTES = 7 * DAY // MINUTE
"""An alert may end so long after its period."""


class Offline:
    """Fill it with `add` and `finish`, in one ledger transaction, then ask for a report or alerts."""

    def __init__(
        self,
        config: Config,
        ledger: Ledger,
        now: float,
        asked: TimeArguments | None = None,
        *,
        sampling: bool = False,
    ) -> None:
        """With `asked`, keep what explains a report's incidents. `sampling` keeps what `advise` needs."""
        self._config = config
        self._objectives = tuple(objective for objective in config.objectives if not objective.synthetic)
        self._profile = replace(Profile.of(config), objectives=self._objectives)
        self._backtest_advice = BacktestAdvice(ledger) if sampling else None
        self._postmortem = None if asked is None else Postmortem(ledger, self._objectives)
        self.ledger = ledger
        asked, zone = asked or TimeArguments(), self._profile.timezone
        self._at = asked.instant(zone)
        frame = TimeRange.asked(asked, self._objectives, now, zone)
        self._chosen = frame if frame.chosen else None
        self._exact, self._exact_before = ExactPercentiles(), None
        if frame.chosen and frame.period and frame.previous:
            ledger.breakdowns.cuts = (frame.previous.span.start, *frame.period.span)
            self._exact, self._exact_before = (
                ExactPercentiles(p.span) for p in (frame.period, frame.previous)
            )
        self._now = max(now, self._at or now)
        self._dating = FileDating(self._at)
        self._pipeline = Pipeline(ledger, self._objectives, config, self._dating)
        self._joiner = FileJoiner(self._pipeline.pricer)
        self._ticks = {each.name: Ticks() for each in self._objectives if each.alerts != "off"}
        self._refusals = RefusedRule.of(self._objectives, config.alerting.health())
        self._notices: Counter[str] = Counter()
        self._rejected: Counter[tuple[str, str]] = Counter()
        self._examples: dict[tuple[str, str], Rejection] = {}
        self.requests = self.undated = self.ignored = 0
        self.first_at: float | None = None
        self.last_at: float | None = None

    def add(self, origin: str, decoded: Decoded, source: str | None = None) -> None:
        self._count_notices(decoded.notices)
        for batch in filter(len, decoded.batches):
            if batch.call_ids is not None:
                batch = replace(batch, call_ids=list(batch.call_ids))
                self._pipeline.record_attempts(batch, self._now)
            self._add_calls(self._joiner.add(source if source and has_magic(source) else origin, batch))
        self._pipeline.record(Delivery(origin, origin, Decoded(rejected=decoded.rejected)), self._now)
        self._dating.end_block()
        self.ignored += decoded.ignored
        self._rejected.update({(origin, reason): lines for reason, lines in decoded.rejected.items()})
        for rejection in decoded.rejections:
            self._examples.setdefault((origin, rejection.reason), rejection)

    def finish(self) -> None:
        """Every file has been read: count the calls that waited for further attempts."""
        self._add_calls(self._joiner.finish())

    def findings(self) -> Iterator[str]:
        """Yield what the user should hear about the input."""
        for (origin, reason), lines in self._rejected.most_common(_MAX_NOTICES):
            first = self._examples.get((origin, reason))
            more = f" (and {format_count(lines - 1, 'more line')} like it)" if lines > 1 else ""
            yield (
                f"{origin}:{first.line}: line rejected: {first.message}{more}"
                if first
                else f"{origin}: {reason}"
            )
        for one in unseen(self.ledger, [ALL_TIME])[:_MAX_NOTICES] if self._objectives else ():
            if one.spot.hides == "failures":
                yield f"{one.source}: availability cannot be measured: {one.spot.reason}; {one.spot.fix}"
        for message, count in self._notices.most_common(_MAX_NOTICES):
            yield f"{message} ({format_count(count, 'time')})"
        if 0 < self.undated < self.requests:
            fate = (
                "are left out of the period" if self._chosen else "count in every window and raise no alert"
            )
            yield f"{self.undated:,} of {self.requests:,} requests have no usable time, so they {fate}"

    def report(self, alerts: Sequence[Alert] = (), telemetry: Iterable[Sample] = ()) -> Report:
        """`alerts` and `telemetry` are from beside the logs."""
        if self._chosen and self.requests:
            self._times("a period")
        frame = self._chosen or TimeRange.of_log(
            self.first_at, self.last_at, self._at, self._profile.timezone
        )
        alerts = [*alerts, *self._raised(frame)]
        past = Past(
            alerts,
            self._postmortem.explainer(alerts, telemetry) if self._postmortem else lambda _: {},
            last_minute=None if self.last_at is None else minute_of(self.last_at),
            exact=self._exact.known(),
            exact_before=self._exact_before.known() if self._exact_before else {},
        )
        return build(self.ledger, self._profile, frame, past)

    def backtest(self) -> tuple[list[Alert], float, float]:
        """Return the alerts, and when the replay starts and ends."""
        start, last_at = self._times("an alert")
        end = (minute_of(last_at) + 1) * MINUTE
        return self._replay(self._config.alerting.health(), DATED, start, end), start, end

    def advise(
        self, alerts: Sequence[Alert], telemetry: Iterable[Sample], end: float
    ) -> tuple[list[Alert], list[Advice]]:
        """Return the alerts with their diagnoses, and the advice."""
        assert self._backtest_advice is not None
        return self._backtest_advice.advise(self._config, alerts, telemetry, end)

    def _times(self, wanted: str) -> tuple[float, float]:
        if self.first_at is None or self.last_at is None:
            raise UsageError(
                f"no request has a usable time, which {wanted} needs; map one with --field ts=NAME"
            )
        return self.first_at, self.last_at

    def _raised(self, frame: TimeRange) -> list[Alert]:
        """Replay no more than a report's incidents need."""
        if self.first_at is None or self.last_at is None:
            return []
        span = Span(minute_of(self.first_at), minute_of(min(self.last_at, frame.now)) + 1)
        if frame.period and frame.previous:
            earliest, latest = (
                frame.previous.span.start - HISTORY_MINUTES,
                frame.period.span.stop + _CLEARING_MINUTES,
            )
            span = Span(max(span.start, earliest), min(span.stop, latest))
        if span.start >= span.stop:
            return []
        # No data and rejected lines are incidents only where they were made to page.
        health = self._config.alerting.health()
        health = replace(
            health,
            no_data_severity="page" if health.no_data_severity == "page" else None,
            rejected_severity="page" if health.rejected_severity == "page" else None,
        )
        return self._replay(health, span, self.first_at, span.stop * MINUTE)

    def _replay(self, health: HealthPolicy, span: Span, start: float, end: float) -> list[Alert]:
        counts = {o.name: minute_counts(self.ledger, o, span) for o in self._objectives}
        alerts = replay(self._objectives, counts, health, *line_counts(self.ledger, span), end, self._ticks)
        for page in self._refusals.replay(end) if self._refusals else ():
            began, ended = page.started_at, page.ended_at or np.inf
            alerts = [one for one in alerts if not (explains(one.key) and began <= one.started_at <= ended)]
            alerts.append(page)
        return [*alerts, *spend_alerts(self.ledger, self._profile, start, end)]

    def _add_calls(self, parts: Iterable[Joined]) -> None:
        for joined in parts:
            for origin, batch in joined.batches:
                delivery = Delivery(origin.source, origin.source, Decoded([batch]))
                recorded = self._pipeline.record(delivery, self._now)
                self._count_notices(recorded.notices)
                for entry in recorded.entries:
                    self._observe(batch, entry)
            self._pipeline.record_usage(joined.extra_costs, self._now)

    def _count_notices(self, notices: Iterable[Notice]) -> None:
        for notice in notices:
            if notice.kind != "no_status":  # A later line may lift it, so `findings` asks the ledger.
                self._notices[notice.message] += notice.count

    def _observe(self, batch: Batch, entry: Entry) -> None:
        """Keep in memory what a report or a replay needs and the ledger does not store."""
        ts, dated = entry.batch.ts, entry.minute >= UNDATED.stop
        for exact in filter(None, (self._exact, self._exact_before)):
            exact.add(batch, entry.minute)
        self.requests += len(batch)
        self.undated += len(batch) - int(dated.sum())
        if not dated.any():
            return
        for name, ticks in self._ticks.items():
            ticks.add(entry.verdicts[name], ts)
        if self._refusals:
            self._refusals.counts.add(entry.batch, entry.minute, entry.scope, entry.scopes)
            self._refusals.trim(int(entry.minute[dated][-1]), _MAX_REFUSAL_ROWS)
        if self._backtest_advice is not None:
            self._backtest_advice.add(Sampled.of(entry.batch, entry.verdicts.values()).where(dated))
        if self._postmortem is not None:
            self._postmortem.add(entry, dated)
        self.first_at = min(float(ts[dated].min()), self.first_at or np.inf)
        self.last_at = max(float(ts.max()), self.last_at or 0)
