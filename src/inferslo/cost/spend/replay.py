"""The alerts that past spending would have raised, by the signals and the watch that the agent uses."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np
from msgspec import Struct

from inferslo.cost.spend.budget import SpendBudget
from inferslo.cost.spend.signals import signals
from inferslo.cost.spend.usage import HardwareSpan, Moments, Quantity
from inferslo.cost.spend.watch import NOTICE_SECONDS, SpendWatch
from inferslo.records import Floats, Ints, Labels
from inferslo.slo.alerts import Alert, AlertKey, AlertLog, Condition
from inferslo.slo.windows import minute_of
from inferslo.units import MINUTE

Amounts = Mapping[Quantity, tuple[Ints, Floats]]
"""Minutes, in any order, and what each adds."""


class Past(Struct, frozen=True):
    """One group's usage, as running totals by the minute."""

    groups: list[Labels]
    first_minute: int | None
    rents: Sequence[HardwareSpan]
    origin: int
    running: Mapping[Quantity, Floats]

    def between(self, quantity: Quantity, start: Ints, stop: Ints) -> Floats:
        before, after = (self.running[quantity].take(at - self.origin, mode="clip") for at in (start, stop))
        return np.asarray((after - before)[np.newaxis])


def replay(
    budget: SpendBudget,
    groups: Iterable[tuple[Labels, Amounts]],
    whole: Amounts,
    rents: Sequence[HardwareSpan],
    start: float,
    end: float,
) -> list[Alert]:
    """Evaluate at each whole minute. Alerts are worded as when they started."""
    origin, moments, watch = minute_of(start), _moments(budget, start, end), SpendWatch(budget)
    counted = whole["counted"][0]
    first = int(counted.min()) if len(counted) else None

    def past(group: Labels, amounts: Amounts) -> Past:
        running = {
            quantity: np.cumsum(np.bincount(minute - origin + 1, value, minlength=1), dtype=np.float64)
            for quantity, (minute, value) in amounts.items()
        }
        return Past([group], first, rents, origin, running)

    found = signals(past((), whole), moments)
    steps = _changes([found.blind_starts, found.blind_holds])
    alerts = list(_episodes(moments, steps, partial(watch.of_whole, found)))
    for group, amounts in groups:
        found = signals(past(group, amounts), moments) if group else found
        flags = (found.burn.starts, found.burn.holds, found.forecast_starts, found.forecast_holds)
        crossings = _changes([found.crossed[0], moments.period[0]])
        lapses = np.searchsorted(moments.now, moments.now[crossings] + NOTICE_SECONDS)
        # A threshold that is open from the period before starts again one step later.
        steps = np.concatenate([_changes([flag[0] for flag in flags]), crossings, crossings + 1, lapses])
        steps = np.unique(np.concatenate([steps, lapses + 1]))
        alerts += _episodes(moments, steps[steps < len(moments.now)], partial(watch.of_group, found, 0))
    return alerts


def _moments(budget: SpendBudget, start: float, end: float) -> Moments:
    stop = np.arange(minute_of(start) + 1, minute_of(end) + 1)
    # What a period's last minute spent is judged in that period, a second before it ends.
    edges = np.unique(Moments(budget, (stop - 1).astype(np.float64) * MINUTE, stop).period[1])
    edges = edges[edges <= stop[-1]]
    now = np.concatenate([stop * MINUTE, edges * MINUTE - 1]).astype(np.float64)
    order = np.argsort(now)
    return Moments(budget, now[order], np.concatenate([stop, edges])[order])


def _changes(columns: Sequence[np.ndarray]) -> Ints:
    table = np.array(columns, dtype=np.int64)
    return np.flatnonzero(np.diff(table, prepend=-1).any(axis=0))


def _episodes(
    moments: Moments, steps: Ints, conditions: Callable[[int, Mapping[AlertKey, Alert]], Iterable[Condition]]
) -> Iterator[Alert]:
    episodes = AlertLog()
    for step in steps.tolist():
        episodes.record(list(conditions(step, episodes.open)), float(moments.now[step]))
    yield from episodes.alerts
