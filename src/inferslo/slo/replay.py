"""The alerts that past traffic would have raised, by the rules that the live evaluator uses."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from inferslo.records import Floats, Ints, Mask
from inferslo.slo.alerts import Alert, AlertLog, Condition
from inferslo.slo.burn import SEVERITIES, BurnRule
from inferslo.slo.bursts import Minutes, Ticks, with_bursts
from inferslo.slo.counts import Counts
from inferslo.slo.health import HealthPolicy
from inferslo.slo.objective import Objective
from inferslo.slo.rejects import RejectRule
from inferslo.slo.silence import SilenceRule
from inferslo.slo.timeline import latch, moments_after, view_at
from inferslo.slo.traffic.past_silences import past_silences
from inferslo.slo.windows import in_maintenance, minute_of
from inferslo.units import MINUTE


def replay(
    objectives: Sequence[Objective],
    counts: Mapping[str, Counts],
    health: HealthPolicy,
    minute: Ints,
    requests: Ints,
    rejected: Ints,
    end: float,
    ticks: Mapping[str, Ticks] | None = None,
) -> list[Alert]:
    """Evaluate at each whole minute and at `end`. Alerts come in order, worded as when they started.

    With `ticks`, a burn that is over by the end of its minute is found too.
    They and `counts` are by objective name. `minute`, `requests` and `rejected` are all real traffic.
    """
    alerts: list[Alert] = []
    judged = {each.name: counts[each.name] for each in objectives if each.name in counts}
    for objective in objectives:
        if objective.name in judged:
            alerts += _burns(
                BurnRule(objective), judged[objective.name], end, (ticks or {}).get(objective.name)
            )

    if health.rejected_severity:
        rule = RejectRule(health, health.rejected_severity)
        moments = moments_after(minute[(rejected > 0) & (minute <= minute_of(end))], rule.windows[-1], end)
        view = view_at(moments, rule.windows, minute, rejected, requests + rejected)
        alerts += _episodes(moments, latch(*rule.judge(view, False)), partial(rule.condition, view))

    seen = np.concatenate(
        [minute[requests + rejected > 0], *(c.minute[c.total > 0] for c in judged.values())]
    )
    paged = past_silences(objectives, health, minute, requests, end)
    alerts += paged
    if health.no_data_severity and len(seen):
        started_at = float(seen.min() * MINUTE)
        silence = SilenceRule(objectives, health.no_data_severity, health.no_data_after_seconds, started_at)
        alerts += _silences(silence, judged, minute, requests, started_at, end, paged)
    return sorted(alerts, key=lambda alert: alert.started_at)


def _burns(rule: BurnRule, counts: Counts, end: float, ticks: Ticks | None) -> Iterator[Alert]:
    maintenance = rule.objective.maintenance
    counted = np.flatnonzero(counts.minute <= minute_of(end))
    counted = counted[~in_maintenance(maintenance, counts.minute[counted])]
    counted = counted[np.argsort(counts.group[counted])]
    edges = np.searchsorted(counts.group[counted], np.arange(1, len(counts.groups)))
    for group, rows in zip(counts.groups, np.split(counted, edges), strict=False):
        minute, bad = counts.minute[rows], counts.bad[rows]
        moments = moments_after(minute[bad > 0], rule.windows[-1], end)
        view = view_at(moments, rule.windows, minute, bad, counts.total[rows])
        if ticks is not None:
            moments, view = with_bursts(
                rule, ticks, group, Minutes(minute, bad, counts.total[rows]), moments, view
            )
        may_start = ~in_maintenance(maintenance, (moments // MINUTE).astype(np.int64))
        free = np.ones(len(moments), dtype=np.bool_)
        for severity in SEVERITIES:
            starts, holds = rule.judge(view, severity, False)
            is_open = latch(starts & may_start & free, holds & free)
            yield from _episodes(
                moments, is_open, partial(rule.condition, view, severity=severity, group=group)
            )
            free &= ~is_open


def _episodes(moments: Floats, is_open: Mask, describe: Callable[[int], Condition]) -> Iterator[Alert]:
    for first, stop in np.flatnonzero(np.diff(is_open, prepend=False, append=False)).reshape(-1, 2).tolist():
        condition = describe(first)
        ended_at = float(moments[stop]) if stop < len(moments) else None
        yield Alert(condition.key, float(moments[first]), ended_at, condition.summary, condition.details)


def _silences(
    rule: SilenceRule,
    judged: Mapping[str, Counts],
    minute: Ints,
    requests: Ints,
    started_at: float,
    end: float,
    paged: Sequence[Alert],
) -> list[Alert]:
    """Step the live rule, skipping moments at which whatever is quiet already has its alert."""
    nothing = np.zeros(0, dtype=np.int64)
    feeds = [(rule.service, *_by_minute(minute, requests, end))]
    for name, feed in rule.judged.items():
        rows = (judged[name].minute, judged[name].total) if name in judged else (nothing, nothing)
        feeds.append((feed, *_by_minute(*rows, end)))
    first = minute_of(started_at)
    heard = np.concatenate([[first], *(minutes for _, minutes, _ in feeds)])
    moments = moments_after(heard, rule.service.longest_wait_seconds, end)
    stops = (moments // MINUTE).astype(np.int64)
    stops[-1] += 1
    cuts = [np.searchsorted(minutes, stops) for _, minutes, _ in feeds]
    quiet = np.array(
        [
            moments - np.append(first, minutes + 1)[cut] * MINUTE >= feed.least_wait_seconds
            for (feed, minutes, _), cut in zip(feeds, cuts, strict=True)
        ]
    )
    edges = [edge for alert in paged for edge in (alert.started_at, alert.ended_at or np.inf)]
    is_paged = np.searchsorted(edges, moments, side="right") % 2 == 1
    changed = np.diff([*quiet, is_paged], prepend=False).sum(axis=0)
    # The stopped-traffic page replaces the no-data alerts of the service and its objectives.
    quiet_feeds = np.where(is_paged & quiet[0], 0, quiet.sum(axis=0))

    episodes, fed = AlertLog(), [0] * len(feeds)
    for step in range(len(moments)):
        if not changed[step] and quiet_feeds[step] == len(episodes.open):
            continue
        now = float(moments[step])
        for index, (feed, minutes, counts) in enumerate(feeds):
            if (stop := int(cuts[index][step])) > fed[index]:
                feed.add(minutes[fed[index] : stop], counts[fed[index] : stop], now)
                fed[index] = stop
        episodes.record(rule.conditions(now, episodes.open, bool(is_paged[step])), now)
    return episodes.alerts


def _by_minute(minute: Ints, count: Ints, end: float) -> tuple[Ints, Ints]:
    keep = (count > 0) & (minute <= minute_of(end))
    minutes, row = np.unique(minute[keep], return_inverse=True)
    return minutes, np.bincount(row, count[keep], len(minutes)).astype(np.int64)
