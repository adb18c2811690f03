"""Writes what a batch cost, and who used the hardware."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from inferslo.cost.codes import dense
from inferslo.cost.hardware import Hardware
from inferslo.ledger import families
from inferslo.ledger.costs import table
from inferslo.ledger.pricing.pricer import Bill, Why
from inferslo.ledger.store import Ledger
from inferslo.records import Batch, Floats, Ints, Labels, Mask, Outcome
from inferslo.slo.grouping import sum_by
from inferslo.slo.judge import Verdicts
from inferslo.slo.places import Traffic
from inferslo.slo.windows import Span
from inferslo.units import MINUTE

MAX_UNPRICED = 100
"""How many providers and models are named as unpriced. The rest are counted as `other`."""

_UNPRICED_USD = 1e-9
"""What a request and a token count for, so that tenants are ranked by use where nothing has a price."""
_WORDS = [why.name.lower() for why in Why]
_ENDINGS = np.full(len(Outcome), table.FAILED, dtype=np.uint8)
_ENDINGS[[Outcome.OK, Outcome.CANCELLED]] = 0, table.CANCELLED


class _Part(NamedTuple):
    """Requests added up by their hour, a series such as their tenant, and their kind."""

    block: Ints
    series: Ints
    kind: Ints
    values: Floats

    @classmethod
    def of(cls, block: Ints, code: Ints, numbers: Ints, kind: Ints, weights: Sequence[Floats]) -> "_Part":
        kinds = int(kind.max()) + 1
        cells, requests, sums = sum_by((block * len(numbers) + code) * kinds + kind, *weights)
        values = np.zeros((len(table.COLUMNS), len(cells)))
        values[: len(sums) + 1] = [requests, *sums]
        blocks, codes = np.divmod(cells // kinds, len(numbers))
        return cls(blocks, numbers[codes], cells % kinds, values)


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
        self,
        bill: Bill,
        minute: Ints,
        scope: Ints,
        scopes: Sequence[Labels],
        verdicts: Iterable[Verdicts],
        *,
        are_requests: bool = True,
    ) -> Mapping[str, int]:
        """Return how many more seconds each machine is now known to have been busy."""
        batch, series = bill.batch, self._ledger.series
        names = [(("hardware", each.name),) for each in self._hardware]
        machines = np.append(0, series.numbers(families.HARDWARE, names) if names else []).astype(np.int64)
        tokens, (block, blocks) = _tokens(batch), self._blocks(minute)
        weights = [np.fmax(tokens, 0), np.fmax(batch.cost_usd, 0)]
        if self._hardware:
            weights.append(np.fmax(batch.latency_seconds - np.fmax(batch.queue_wait_seconds, 0), 0))
        # Fewer kinds in use make for closer keys, which add up without a sort.
        kind, kinds = dense((bill.machine + 1) * table.TRAITS + _traits(batch, tokens, verdicts))
        parts = [_Part.of(block, scope, series.numbers(families.SCOPES, scopes), kind, weights)]
        if "tenant" in batch.labels:
            tenant, tenants = batch.combinations(("tenant",))
            traffic = Traffic(tenant, minute, weights[1] + _UNPRICED_USD * (1 + weights[0]))
            tenants = self._ledger.places.admit(families.TENANTS, tenants, traffic, self._most_tenants)
            parts.append(_Part.of(block, tenant, series.numbers(families.TENANTS, tenants), kind, weights))
        else:
            (nobody,) = series.numbers(families.TENANTS, [(("tenant", ""),)])
            parts.append(parts[0]._replace(series=np.full_like(parts[0].series, nobody)))
        if (rows := bill.unpriced).any():
            parts.append(_Part.of(block[rows], *self._reasons(bill, rows, minute[rows]), kind[rows], []))
        whole = _Part(*(np.concatenate(column, axis=-1) for column in zip(*parts, strict=True)))
        whole.values[table.REQUESTS] *= are_requests
        machine, traits = np.divmod(kinds[whole.kind], table.TRAITS)
        order = np.split(np.argsort(whole.block, kind="stable"), np.bincount(whole.block).cumsum()[:-1])
        for span, at in zip(blocks, order, strict=True):
            groups = table.Groups.of(whole.series[at], machines[machine[at]], traits[at], whole.values[:, at])
            self._ledger.costs.add(span, groups)
        return self._record_use(bill, machines[1:].tolist()) if self._hardware else {}

    def _blocks(self, minute: Ints) -> tuple[Ints, list[Span]]:
        """Return each row's index into the local hours, which are cut where a report's period will be."""
        offset = datetime.fromtimestamp(int(minute.max()) * MINUTE, self._zone).utcoffset() or timedelta()
        shift = offset // timedelta(minutes=1) % table.HOURS
        minutes = sum_by(minute)[0]
        hours = (minutes + shift) // table.HOURS * table.HOURS - shift
        edges = np.array(
            sorted({*hours.tolist(), *(hours + table.HOURS).tolist(), *self._ledger.breakdowns.cuts})
        )
        after = sum_by(np.searchsorted(edges, minutes, side="right"))[0]
        spans = list(map(Span, edges[after - 1].tolist(), edges[after].tolist()))
        return np.searchsorted(edges[after], minute, side="right") if spans[1:] else minute * 0, spans

    def _reasons(self, bill: Bill, rows: Mask, minute: Ints) -> tuple[Ints, Ints]:
        """Return the unpriced rows' codes into the series that say whose they are, and why."""
        providers, models, series = (
            bill.batch.label("provider"),
            bill.batch.label("model"),
            self._ledger.series,
        )
        code, found = dense(
            ((providers.codes * len(models.values) + models.codes) * len(Why) + bill.why)[rows]
        )
        columns = np.unravel_index(found, (len(providers.values), len(models.values), len(Why)))
        named: list[Labels] = [
            (("provider", providers.values[provider]), ("model", models.values[model]), ("why", _WORDS[why]))
            for provider, model, why in zip(*(column.tolist() for column in columns), strict=True)
        ]
        named = self._ledger.places.admit(families.UNPRICED, named, Traffic(code, minute), MAX_UNPRICED)
        return code, series.numbers(families.UNPRICED, named)

    def _record_use(self, bill: Bill, machines: Sequence[int]) -> Mapping[str, int]:
        batch, busy = bill.batch, {}
        self._ledger.hardware_uptime.record_requests(batch.ts, self._hardware)
        for index, (hardware, number) in enumerate(zip(self._hardware, machines, strict=True)):
            timed = np.flatnonzero((bill.machine == index) & ~np.isnan(batch.latency_seconds))
            if len(timed):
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
    # In bytes, which is several times as fast.
    traits = _ENDINGS.take(batch.outcome) + good * np.uint8(table.GOOD)
    for trait, column in (
        (table.METERED, batch.cost_usd),
        (table.COUNTED, tokens),
        (table.TIMED, batch.latency_seconds),
    ):
        traits += ~np.isnan(column) * np.uint8(trait)
    return np.asarray(traits, dtype=np.int64)
