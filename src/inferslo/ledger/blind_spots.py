"""Stores what each source could not see, and the requests that no objective could judge for it.

A log that names an outcome only on failing lines looks blind until its first failure. Its requests wait
here meanwhile, and then move to the verdicts, so the counts do not depend on where reading was cut.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from msgspec import convert, json, structs

from inferslo.ledger import families
from inferslo.ledger.store import Ledger
from inferslo.ledger.sums import Rows
from inferslo.records import NO_STATUS, OTHER, Batch, BlindSpot, Ints, Labels, Mask
from inferslo.slo.blind_spots import Unseen, lacking_latency, partly
from inferslo.slo.counts import Counts
from inferslo.slo.grouping import sum_by
from inferslo.slo.judge import Verdicts
from inferslo.slo.objective import Objective
from inferslo.slo.windows import Span

MAX_SPOTS = 200
"""Further sources share the name `other`."""

_TRUSTED_KEY = "sources_naming_only_failures"
_SPOT_LABELS = 4
_ROTATION = re.compile(r"[._-]\d[\d_-]*(?=\.|$)|\.(?:gz|bz2|xz|zst)$")


def unseen(ledger: Ledger, spans: Iterable[Span]) -> list[Unseen]:
    """Return every source's blind spots, the one with the most requests first."""
    found = (
        _unseen(key, sums.requests) for key, sums in ledger.sums.over(families.BLIND_SPOTS, spans).items()
    )
    return sorted(found, key=lambda one: (-one.requests, one.source, one.spot.hides))


def unseen_by_group(
    ledger: Ledger, objective: Objective, spans: Iterable[Span]
) -> dict[Labels, list[Unseen]]:
    found = defaultdict(list)
    for key, sums in ledger.sums.over(families.blind(objective), spans).items():
        found[key[_SPOT_LABELS:]].append(_unseen(key, sums.requests))
    return found


class BlindSpotRecorder:
    """Use it inside a transaction."""

    def __init__(self, ledger: Ledger, objectives: Sequence[Objective]) -> None:
        self._ledger = ledger
        self._objectives = objectives
        self._distinct = {objective.definition: objective for objective in objectives}.values()

    def apply_trust(self, batch: Batch, source: str) -> tuple[Batch, dict[str, Counts]]:
        """Believe lines without a status if their source is known to name its failures.

        Also return, by objective name, the earlier requests that have only now proved to be good.
        """
        spots = batch.blind()
        if NO_STATUS not in spots and not batch.names_only_failures:
            return batch, {}
        trusted = json.decode(self._ledger.kv.get(_TRUSTED_KEY) or b"[]", type=list[str])
        log, released = _unrotated(source), {}
        if log not in trusted and batch.names_only_failures:
            trusted = [*trusted, log][-MAX_SPOTS:]
            self._ledger.kv.set(_TRUSTED_KEY, json.encode(trusted))
            released = self._release(log)
        # Where a format says itself that it hides failures, its reason is the better one.
        if log in trusted or any(
            spot.hides == "failures" and spot != NO_STATUS for spot in batch.blind_spots
        ):
            spots.pop(NO_STATUS, None)
            batch = replace(batch, blind_spots=(), blind_rows=spots)
        return batch, released

    def record(
        self,
        batch: Batch,
        source: str,
        minute: Ints,
        verdicts: Mapping[str, Verdicts],
        in_budgets: Mask | None,
    ) -> dict[BlindSpot, Mask]:
        """`verdicts` are by objective name. Return the batch's blind spots, declared or found."""
        spots = batch.blind()
        for found in (lacking_latency(batch), *(each.blind for each in verdicts.values())):
            spots |= {spot: rows | spots.get(spot, False) for spot, rows in found.items()}
        keys = {spot: self._key(source, spot) for spot in spots}
        # What goodput makes of a source's blind spot is no second one of that source.
        for spot in [partly(spot) for spot in spots if spot.hides == "failures"]:
            spots.pop(spot, None)
        for spot, rows in spots.items():
            self._add(families.BLIND_SPOTS, [keys[spot]], minute[rows] * 0, minute[rows])
        for objective in self._distinct:
            each = verdicts[objective.name]
            for spot, rows in each.blind.items():
                counted = rows if in_budgets is None else rows & in_budgets
                grouped = [(*keys[spot], *group) for group in each.groups]
                self._add(families.blind(objective), grouped, each.group[counted], minute[counted])
        return spots

    def _key(self, source: str, spot: BlindSpot) -> Labels:
        known = self._ledger.series.family(families.BLIND_SPOTS).ids
        key = (("source", source), *structs.asdict(spot).items())
        return key if key in known or len(known) < MAX_SPOTS else (("source", OTHER), *key[1:])

    def _add(self, family: str, keys: Sequence[Labels], key: Ints, minute: Ints) -> None:
        cells, requests, _ = sum_by(minute * len(keys) + key)
        minutes, codes = np.divmod(cells, len(keys))
        self._ledger.sums.add(family, Rows(keys, codes, minutes, np.zeros(len(cells)), requests))

    def _release(self, log: str) -> dict[str, Counts]:
        def waiting(family: str, spot: BlindSpot = NO_STATUS) -> list[Labels]:
            found = self._ledger.series.find(family)
            held = ((key, _unseen(key, 0)) for key in (found.ids if found else ()))
            return [key for key, one in held if one.spot == spot and _unrotated(one.source) == log]

        for key in waiting(families.BLIND_SPOTS):
            self._ledger.sums.move(families.BLIND_SPOTS, key, None)
        released = {}
        for objective in self._distinct:
            for key in waiting(family := families.blind(objective), partly(NO_STATUS)):
                self._ledger.sums.move(family, key, None)
            if keys := waiting(family):
                groups = [key[_SPOT_LABELS:] for key in keys]
                moved = [
                    self._ledger.sums.move(family, key, (families.verdicts(objective), group))
                    for key, group in zip(keys, groups, strict=True)
                ]
                group = np.repeat(np.arange(len(keys)), [len(rows.minute) for rows in moved])
                minute = np.concatenate([rows.minute for rows in moved])
                total = np.concatenate([rows.requests for rows in moved])
                released[objective.definition] = Counts(groups, group, minute, total * 0, total)
        return {one.name: released[one.definition] for one in self._objectives if one.definition in released}


def _unseen(key: Labels, requests: int) -> Unseen:
    return Unseen(key[0][1], convert(dict(key[1:_SPOT_LABELS]), BlindSpot), requests)


def _unrotated(source: str) -> str:
    """`app.log` and `app.log.1.gz` have one writer, also where each was named as a source."""
    return _ROTATION.sub("", source)
