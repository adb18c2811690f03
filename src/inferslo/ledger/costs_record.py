"""Writes what a batch cost, and who used the hardware."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from inferslo.ledger import costs, families
from inferslo.ledger.store import Ledger
from inferslo.pricing.pricer import Bill, Why
from inferslo.records import Batch, Floats, Ints, Labels, Mask, Outcome
from inferslo.slo.grouping import sum_by
from inferslo.slo.hardware import Hardware
from inferslo.slo.judge import Verdicts
from inferslo.slo.windows import Span
from inferslo.units import MINUTE

MOST_UNPRICED = 100
"""How many providers and models are named as unpriced. The rest are counted as `other`."""

_WORDS = [why.name.lower() for why in Why]
_ENDINGS = np.full(len(Outcome), costs.FAILED)
_ENDINGS[[Outcome.OK, Outcome.CANCELLED]] = 0, costs.CANCELLED


class CostRecorder:
    def __init__(
        self, ledger: Ledger, hardware: Sequence[Hardware], most_tenants: int, timezone: str
    ) -> None:
        self._ledger = ledger
        self._hardware = hardware
        self._most_tenants = most_tenants
        self._zone = ZoneInfo(timezone)
        ledger.costs.timezone = timezone

    def amounts(self, bill: Bill) -> dict[str, Floats]:
        """Return the columns that are added up by the minute, unknown on the rows that they leave out."""
        batch, amounts = bill.batch, {}
        if (unpriced := bill.unpriced).any():
            amounts[families.UNPRICED_AMOUNT] = np.where(unpriced, 1.0, np.nan)
        remote = ~bill.hosted
        if not self._hardware:
            providers = batch.label("provider")
            remote = (batch.cost_usd > 0) & np.array(list(map(bool, providers.values)))[providers.codes]
        if remote.any():
            amounts[families.REMOTE_TOKENS] = np.where(remote, _tokens(batch), np.nan)
        return amounts

    def record(
        self, bill: Bill, minute: Ints, scope: Ints, scopes: Sequence[Labels], verdicts: Iterable[Verdicts]
    ) -> Mapping[str, int]:
        """Return how many more seconds each machine is now known to have been busy."""
        batch, series = bill.batch, self._ledger.series
        names = [(("hardware", each.name),) for each in self._hardware]
        machines = np.append(0, series.numbers(families.HARDWARE, names) if names else []).astype(np.int64)
        tokens, (block, blocks) = _tokens(batch), self._blocks(minute)
        seconds = np.fmax(batch.latency_seconds - np.fmax(batch.queue_wait_seconds, 0), 0)
        weights = (np.fmax(tokens, 0), np.fmax(batch.cost_usd, 0), seconds)
        kind = (bill.machine + 1) * costs.TRAITS + _traits(batch, tokens, verdicts)
        kinds, parts = len(machines) * costs.TRAITS, []
        for rows, code, numbers in self._ways(bill, scope, scopes):
            keys = (block[rows] * len(numbers) + code) * kinds + kind[rows]
            cells, requests, sums = sum_by(keys, *(weight[rows] for weight in weights))
            within, codes = np.divmod(cells // kinds, len(numbers))
            parts.append((within, numbers[codes], cells % kinds, np.array([requests, *sums])))
        block, number, kind, values = (np.concatenate(part, axis=-1) for part in zip(*parts, strict=True))
        machine, traits = machines[kind // costs.TRAITS], kind % costs.TRAITS
        order = np.split(np.argsort(block, kind="stable"), np.bincount(block).cumsum()[:-1])
        for span, at in zip(blocks, order, strict=True):
            self._ledger.costs.add(span, costs.Groups.of(number[at], machine[at], traits[at], values[:, at]))
        return self._record_use(bill, machines[1:].tolist()) if self._hardware else {}

    def _blocks(self, minute: Ints) -> tuple[Ints, list[Span]]:
        """Return each row's index into the local hours, which are cut where a report's period will be."""
        offset = datetime.fromtimestamp(int(minute.max()) * MINUTE, self._zone).utcoffset() or timedelta()
        shift = offset // timedelta(minutes=1) % costs.HOURS
        hours = sum_by((minute + shift) // costs.HOURS)[0] * costs.HOURS - shift
        edges = np.array(
            sorted({*hours.tolist(), *(hours + costs.HOURS).tolist(), *self._ledger.breakdowns.cuts})
        )
        after = np.searchsorted(edges, minute, side="right")
        used = np.bincount(after) > 0
        spans = [Span(int(edges[index - 1]), int(edges[index])) for index in np.flatnonzero(used)]
        return (used.cumsum() - 1)[after], spans

    def _ways(
        self, bill: Bill, scope: Ints, scopes: Sequence[Labels]
    ) -> Iterator[tuple[Mask | slice, Ints, Ints]]:
        """Yield each way to divide requests: the rows that it covers, and their codes into series numbers."""
        batch, series = bill.batch, self._ledger.series
        yield slice(None), scope, series.numbers(families.SCOPES, scopes)
        tenant, tenants = batch.combinations(("tenant",))
        tenants = series.admit(families.TENANTS, tenants, tenant, self._most_tenants)
        yield slice(None), tenant, series.numbers(families.TENANTS, tenants)
        if (rows := bill.unpriced).any():
            source, sources = batch.combinations(("provider", "model"))
            keys = source[rows] * len(Why) + bill.why[rows]
            found = sum_by(keys)[0]
            named = [(*sources[key // len(Why)], ("why", _WORDS[key % len(Why)])) for key in found.tolist()]
            named = series.admit(families.UNPRICED, named, np.arange(len(named)), MOST_UNPRICED)
            yield rows, np.searchsorted(found, keys), series.numbers(families.UNPRICED, named)

    def _record_use(self, bill: Bill, machines: Sequence[int]) -> Mapping[str, int]:
        batch, busy = bill.batch, {}
        self._ledger.tenure.saw(batch.ts, self._hardware)
        for index, (hardware, number) in enumerate(zip(self._hardware, machines, strict=True)):
            timed = (bill.machine == index) & ~np.isnan(batch.latency_seconds)
            if timed.any():
                busy[hardware.name] = self._ledger.busy.add(
                    number, batch.ts[timed], batch.latency_seconds[timed]
                )
        return busy


def _tokens(batch: Batch) -> Floats:
    """Add up the counts that are known."""
    both = batch.input_tokens + batch.output_tokens
    return np.fmax(both, np.fmax(batch.input_tokens, batch.output_tokens))


def _traits(batch: Batch, tokens: Floats, verdicts: Iterable[Verdicts]) -> Ints:
    good = batch.ok
    for each in verdicts:
        good = good & ~each.bad
    traits: Ints = _ENDINGS[batch.outcome] + good * costs.GOOD
    for trait, column in (
        (costs.METERED, batch.cost_usd),
        (costs.COUNTED, tokens),
        (costs.TIMED, batch.latency_seconds),
    ):
        traits += ~np.isnan(column) * trait
    return traits
