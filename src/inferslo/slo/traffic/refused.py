"""The page for traffic that used to succeed and is now refused, which no budget counts."""

import math
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple, Self

import numpy as np

from inferslo.records import Ints, Mask, Outcome
from inferslo.slo.alerts import Alert, AlertKey, AlertLog, Condition, Severity
from inferslo.slo.burn import in_the_last
from inferslo.slo.health import HealthPolicy
from inferslo.slo.objective import Objective
from inferslo.slo.traffic import displacement
from inferslo.slo.traffic.displacement import MARGIN, MIN_REFUSED, OPENING_MINUTES, WINDOWS, Change
from inferslo.slo.traffic.history import shared_maintenance
from inferslo.slo.traffic.outcomes import SERVICE, TENANTS, Outcomes
from inferslo.slo.windows import minute_of
from inferslo.units import DAY_MINUTES, MINUTE, format_count, format_share, rfc3339

KIND = "requests_refused"

HISTORY_MINUTES = 8 * DAY_MINUTES
CALM_SHARE = 0.1
"""The page ends when less than this part of what used to be served is refused."""

_RECOVERY_WINDOWS = (2, 5, 10, 20, 60)
"""In minutes. The first that holds enough requests to tell decides whether the page ends."""


class _Refusing(NamedTuple):
    began: int
    share: float
    usual_share: float

    @property
    def calm_share(self) -> float:
        return self.usual_share + CALM_SHARE * (1 - self.usual_share)


def is_needed(objectives: Sequence[Objective]) -> bool:
    """Whether no objective already pages for every refusal, by counting it as bad."""
    return not any(
        Outcome.INVALID in each.bad_outcomes
        and not (each.kind == "latency" or each.alerts == "off" or each.match or each.synthetic)
        for each in objectives
    )


def explains(key: AlertKey) -> bool:
    """Whether this alert would only repeat the page: an objective judges nothing while all is refused."""
    return key.kind == "no_data" and key.objective is not None


class RefusedRule:
    """Judges whole minutes only, so that the agent and a replay decide alike."""

    @classmethod
    def of(cls, objectives: Sequence[Objective], health: HealthPolicy) -> Self | None:
        if health.refused_severity is None or not is_needed(objectives):
            return None
        return cls([each for each in objectives if not each.synthetic], health.refused_severity)

    def __init__(self, objectives: Sequence[Objective], severity: Severity) -> None:
        self.key = AlertKey(KIND, severity)
        self.counts = Outcomes()
        self._objectives = objectives
        self._refusing: dict[int, _Refusing] = {}
        """The keys that hold the page open."""
        self._thinned_size = 0

    @property
    def is_open(self) -> bool:
        return bool(self._refusing)

    def trim(self, reading: int, max_rows: int, oldest: int = 0) -> None:
        """Past `max_rows`, thin the counts and drop those from before the minute `oldest`."""
        if self.counts.size > max(max_rows, 2 * self._thinned_size):
            displacement.thin(self.counts, reading, oldest, max_rows)
            self._thinned_size = self.counts.size

    def shift(self, minutes: int) -> None:
        self.counts.shift(minutes)
        self._refusing = {key: one._replace(began=one.began + minutes) for key, one in self._refusing.items()}

    def resume(self, details: Mapping[str, str]) -> None:
        """Carry on the page that had these details when the agent stopped."""
        labels = [(name, details[name]) for name in ("route", "model") if name in details]
        began = minute_of(datetime.fromisoformat(details["since"]).timestamp())
        share = int(details["refused"]) / max(int(details["total"]), 1)
        key = self.counts.key_of(labels[0]) if labels else SERVICE
        self._refusing = {key: _Refusing(began, share, float(details["usual_share"]))}

    def judge(self, stop: int) -> list[Condition]:
        """Return the page, if it is open once the minutes before `stop` are known."""
        self._refusing = {key: one for key, one in self._refusing.items() if self._holds(key, one, stop)}
        known = stop > self.counts.detail_from and SERVICE not in self._refusing
        if known and not shared_maintenance(self._objectives, stop - 1, stop + 1).any():
            for key, refusing in self._onsets(stop):
                if self._holds(key, refusing, stop):
                    self._refusing.setdefault(key, refusing)
        return [self._condition(stop)] if self._refusing else []

    def scan(self, first: int, last: int) -> Iterator[tuple[int, list[Condition]]]:
        """Judge those minutes from `first` up to `last` in which the page could start, or is open."""
        rows = self.counts.rows()
        refusing = (rows.refused > 0) & _is_scope(rows.key) & (rows.minute >= first) & (rows.minute < last)
        keys, stops = rows.key[refusing], rows.minute[refusing] + 1
        likely = keys == SERVICE
        likely[likely] = displacement.refused_from_opening(self.counts, stops[likely])
        for window in WINDOWS:
            enough = self.counts.sums(keys, stops - window, stops)[1] >= MIN_REFUSED
            for baseline in displacement.baselines(self.counts, stops[enough], window):
                change = displacement.change(self.counts, keys[enough], stops[enough], window, baseline)
                likely[enough] |= change.likely
        judged = first
        for candidate in np.unique(stops[likely]).tolist():
            stop = candidate
            while judged < stop <= last:
                yield stop, self.judge(stop)
                judged, stop = stop, stop + self.is_open

    def replay(self, end: float) -> list[Alert]:
        episodes, self._refusing = AlertLog(), {}
        for stop, found in self.scan(0, -minute_of(-end)):
            episodes.record(found, min(stop * float(MINUTE), end))
        return episodes.alerts

    def _onsets(self, stop: int) -> Iterator[tuple[int, _Refusing]]:
        counts, rows = self.counts, self.counts.rows()
        keys = rows.key[(rows.minute == stop - 1) & (rows.refused > 0) & _is_scope(rows.key)]
        stops, windows = np.full(len(keys), stop), WINDOWS if len(keys) else ()
        for window, baseline in ((w, b) for w in windows for b in displacement.baselines(counts, stops, w)):
            change = displacement.change(counts, keys, stops, window, baseline)
            for case in np.flatnonzero(change.likely).tolist():
                key, one = int(keys[case]), Change(*(column[case] for column in change))
                if self._is_outage(key, one, stop, window, int(baseline[case])):
                    usual_share = float(one.usual_refused / (one.usual_refused + one.usual_served))
                    yield key, self._measured(key, stop, window, usual_share)
        opens_refused = len(keys) and displacement.refused_from_opening(counts, np.array([stop]))[0]
        if opens_refused and not counts.is_stray_traffic(stop - OPENING_MINUTES, stop):
            yield SERVICE, self._measured(SERVICE, stop, OPENING_MINUTES, 0)

    def _is_outage(self, key: int, change: Change, stop: int, window: int, baseline: int) -> bool:
        counts = self.counts
        callers = displacement.callers(counts, stop, window, float(change.refused - change.usual_refused))
        fall = math.sqrt(change.usual_served) - math.sqrt(change.served)
        margin = MARGIN * displacement.burstiness(counts, key, baseline)
        if callers != "unknown":
            return callers == "many" and fall >= margin / 2
        closing = displacement.closing_time(counts, baseline + window, window)
        if fall < margin or not change.unprecedented or closing:
            return False
        if not counts.is_stray_traffic(stop - min(window, displacement.DETAIL_MINUTES), stop):
            return True
        # All the callers may have moved to a wrong path, or lost their tenant names with their API keys.
        total = change.served <= displacement.TOTAL_OUTAGE_SHARE * change.usual_served
        sudden = window <= WINDOWS[2] and baseline == stop - window
        return bool(total and key == SERVICE and fall >= 2 * margin and sudden)

    def _measured(self, key: int, stop: int, window: int, usual_share: float) -> _Refusing:
        """Find the first minute of the refusals, looking back a little beyond the window."""
        minutes = np.arange(stop - 1, stop - 2 * window - 1, -1)
        served, refused = self.counts.sums(key, minutes, stop)
        first = int((refused - _Refusing(0, 0, usual_share).calm_share * (served + refused)).argmax())
        return _Refusing(int(minutes[first]), float(refused[first] / (served + refused)[first]), usual_share)

    def _recent(self, key: int, refusing: _Refusing, stop: int) -> tuple[int, int, int]:
        """Return the shortest window that could show a recovery, its refusals and its requests."""
        windows = np.clip(stop - refusing.began, 1, _RECOVERY_WINDOWS)
        served, refused = self.counts.sums(key, stop - windows, stop)
        margins = np.sqrt(served + refused) * (math.sqrt(refusing.share) - math.sqrt(refusing.calm_share))
        index = min(int(np.count_nonzero(margins < MARGIN)), len(windows) - 1)
        return int(windows[index]), int(refused[index]), int(served[index] + refused[index])

    def _holds(self, key: int, refusing: _Refusing, stop: int) -> bool:
        _, refused, total = self._recent(key, refusing, stop)
        if key != SERVICE and not total:
            # A restart forgets the counts of routes and models.
            return stop - self.counts.detail_from < _RECOVERY_WINDOWS[2]
        return refused > refusing.calm_share * total

    def _condition(self, stop: int) -> Condition:
        key = SERVICE if SERVICE in self._refusing else next(iter(self._refusing))
        refusing, label = self._refusing[key], self.counts.labels.get(key)
        window, refused, total = self._recent(key, refusing, stop)
        subject = format_count(total, "request") + (f" for {'='.join(label)}" if label else "")
        return Condition(
            self.key,
            f"{refused:,} of {subject} ({format_share(refused / max(total, 1), 0)}) were refused with a 4xx "
            f"{in_the_last(window * MINUTE)}, where such traffic used to succeed. Refusals are in no budget",
            {
                **dict([label] if label else []),
                "refused": str(refused),
                "total": str(total),
                "usual_share": f"{refusing.usual_share:.3f}",
                "since": rfc3339(refusing.began * MINUTE),
            },
        )


def _is_scope(key: Ints) -> Mask:
    return np.asarray((key == SERVICE) | (key >= TENANTS.stop))
