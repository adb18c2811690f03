"""The time range that a report covers, and the range that it is compared with."""

from collections.abc import Sequence
from dataclasses import replace

from msgspec import Struct

from inferslo.ledger.sums import ALL_TIME
from inferslo.reports import model
from inferslo.reports.time_arguments import TimeArguments
from inferslo.slo.objective import Objective
from inferslo.slo.periods import Period
from inferslo.slo.windows import Span, Window, minute_of
from inferslo.units import MINUTE, rfc3339

_INSTANT_SECONDS = 0.001


class TimeRange(Struct, frozen=True, kw_only=True):
    now: float
    """Nothing later is known, or wanted."""
    at: float | None = None
    """Where the objectives' windows end. None, like `period`, if no request has a time."""
    period: Period | None = None
    previous: Period | None = None
    chosen: bool = False
    """Whether the period was asked for, and takes the place of every objective's window."""
    totals: Span | None = None
    """What the totals cover, if not the period."""

    @classmethod
    def asked(
        cls, asked: TimeArguments, objectives: Sequence[Objective], now: float, timezone: str
    ) -> "TimeRange":
        """Take the period that was asked for, or else the longest window."""
        chosen, now = asked.chosen(now, timezone), asked.instant(timezone) or now
        windows = [objective.window for objective in objectives] or [Window()]
        longest = min(windows, key=lambda window: window.span(now).start)
        whole = chosen or Period.of_window(longest, now, timezone)
        period = replace(whole, span=Span(whole.span.start, min(whole.span.stop, minute_of(now) + 1)))
        previous = (whole if whole.unit else period).previous()
        at = min(now, period.span.stop * MINUTE)
        return cls(now=now, at=at, period=period, previous=previous, chosen=chosen is not None)

    @classmethod
    def of_log(
        cls, first_at: float | None, last_at: float | None, at: float | None, timezone: str
    ) -> "TimeRange":
        """Take all that was read. Windows end at `at`, or else at the last request."""
        if first_at is None or last_at is None:
            return cls(now=0, totals=ALL_TIME)
        period = Period.between(Span(minute_of(first_at), minute_of(last_at) + 1), timezone)
        return cls(now=at or last_at, at=at or last_at, period=period, totals=ALL_TIME)

    @property
    def last_instant(self) -> float | None:
        """`at`, kept just inside a chosen period, whose end already belongs to the next period's budgets."""
        if self.chosen and self.period and self.at == self.period.span.stop * MINUTE:
            return self.at - _INSTANT_SECONDS
        return self.at

    def before(self, objective: Objective) -> Span:
        """Return the span to compare an objective with: the previous period, or else its previous window."""
        assert self.previous is not None
        if self.chosen:
            return self.previous.span
        return Period.of_window(objective.window, self.now, self.previous.timezone).previous().span

    def shown(self) -> model.Period | None:
        return self._shown(self.period) if self.period else None

    def shown_previous(self) -> model.Period:
        assert self.previous is not None
        return self._shown(self.previous)

    def _shown(self, period: Period) -> model.Period:
        start, end = (rfc3339(minute * MINUTE) for minute in period.span)
        return model.Period(
            name=period.name, start=start, end=end, timezone=period.timezone, chosen=self.chosen
        )
