"""Served and refused requests by minute: for the service, and for each route, model and tenant."""

import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from inferslo.records import OTHER, Batch, Ints, Labels, Mask, Outcome
from inferslo.slo.grouping import sum_by

SERVICE = 0
TENANTS = range(1, 1 + 1024)
"""Tenants share these keys by a hash, so that any number of them takes bounded room."""

_MAX_PARTS = 500
_MINUTE_BITS = 28
_MINUTE_MASK = (1 << _MINUTE_BITS) - 1
_ONE_TENANT_SHARE = 0.9


class Rows(NamedTuple):
    cell: Ints
    """The key and the minute in one number, which sorts by key first."""
    served: Ints
    refused: Ints

    @property
    def key(self) -> Ints:
        return self.cell >> _MINUTE_BITS

    @property
    def minute(self) -> Ints:
        return self.cell & _MINUTE_MASK


class Detail(Struct):
    """The latest counts of routes, models and tenants, which the ledger's sums do not hold."""

    start: int = 0
    stop: int = 0
    columns: list[list[int]] = []
    labels: dict[int, tuple[str, str]] = {}


class Outcomes:
    """Rows may be added in any order. They are sorted and added up when first asked for."""

    def __init__(self) -> None:
        self.labels: dict[int, tuple[str, str]] = {}
        """The route or model that each of the other keys stands for."""
        self.detail_from = 0
        """Before this minute, only the service's counts are known."""
        self.size = 0
        self._served_routes: set[int] = set()
        self._served_tenants: set[int] = set()
        self._parts = [Rows(*np.zeros((3, 0), dtype=np.int64))]
        self._sums = np.zeros((2, 1), dtype=np.int64)

    def add_service(self, minute: Ints, served: Ints, refused: Ints) -> None:
        self._append(minute * 0 + SERVICE, minute, served, refused)
        self.detail_from = max(self.detail_from, int(minute.max(initial=0)) + 1)

    def add(self, batch: Batch, minute: Ints, scope: Ints, scopes: Sequence[Labels]) -> None:
        """Row i has the route and model `scopes[scope[i]]`."""
        served, refused = batch.ok, batch.outcome == Outcome.INVALID.value

        def by_minute(codes: Ints, width: int) -> tuple[Ints, Ints, Ints, Ints]:
            cells, _, sums = sum_by(minute * width + codes if width > 1 else minute, served, refused)
            return cells % width, cells // width, sums[0].astype(np.int64), sums[1].astype(np.int64)

        code, *columns = by_minute(scope, len(scopes))
        keys = np.array([[SERVICE, *map(self.key_of, labels)] for labels in scopes])[code]
        self._served_routes.update(keys[columns[1] > 0, 1].tolist())
        self._append(keys.ravel(), *(np.repeat(column, keys.shape[1]) for column in columns))
        if tenants := batch.labels.get("tenant"):
            code, *columns = by_minute(tenants.codes, len(tenants.values))
            keys = np.array(list(map(_tenant_key, tenants.values)))[code]
            self._served_tenants.update(keys[columns[1] > 0].tolist())
            self._append(keys, *columns)

    def detail(self, minutes: int) -> Detail:
        rows = self.rows()
        stop = int(rows.minute.max(initial=-1)) + 1
        start = max(stop - minutes, self.detail_from)
        kept = (rows.key != SERVICE) & (rows.minute >= start)
        labels = {key: self.labels[key] for key in self.labels.keys() & set(rows.key[kept].tolist())}
        return Detail(start, stop, [column[kept].tolist() for column in rows], labels)

    def restore(self, detail: Detail) -> None:
        """Add it if only the service's counts are known, and it ends where they do."""
        known = self.rows()
        if not detail.columns or detail.stop != known.minute.max(initial=-1) + 1 or known.key.any():
            return
        rows = Rows(*np.array(detail.columns, dtype=np.int64))
        self._append(rows.key, rows.minute, rows.served, rows.refused)
        self.labels |= detail.labels
        self.detail_from = detail.start
        served = set(rows.key[rows.served > 0].tolist())
        self._served_tenants |= {key for key in served if key in TENANTS}
        self._served_routes |= {key for key, (name, _) in detail.labels.items() if name == "route"} & served

    def key_of(self, label: tuple[str, str]) -> int:
        """Return -1 for a value that is unknown, or stands for many."""
        if label[1] in ("", OTHER):
            return -1
        key = TENANTS.stop + zlib.crc32("=".join(label).encode(errors="replace"))
        self.labels[key] = label
        return key

    def rows(self) -> Rows:
        """Return each key's minutes once, in order."""
        if len(self._parts) > 1:
            cell, served, refused = map(np.concatenate, zip(*self._parts, strict=True))
            cells, _, sums = sum_by(cell, served, refused)
            self._replace(Rows(cells, sums[0].astype(np.int64), sums[1].astype(np.int64)))
        return self._parts[0]

    def keep(self, wanted: Mask) -> None:
        """Keep only the `wanted` ones of `rows()`."""
        self._replace(Rows(*(column[wanted] for column in self.rows())))
        if len(self.labels) > self.size:
            used = set(self.rows().key.tolist())
            self.labels = {key: label for key, label in self.labels.items() if key in used}
            self._served_routes &= used

    def shift(self, minutes: int) -> None:
        self.keep(self.rows().minute >= -minutes)
        self._replace(self.rows()._replace(cell=self.rows().cell + minutes))
        self.detail_from = self.detail_from and self.detail_from + minutes

    def _replace(self, rows: Rows) -> None:
        self._parts, self.size = [rows], len(rows.cell)
        self._sums = np.pad(np.cumsum([rows.served, rows.refused], axis=1), ((0, 0), (1, 0)))

    def sums(self, key: Ints | int, start: Ints | int, stop: Ints | int) -> Ints:
        """Return the served and the refused requests from `start` up to `stop`. The arguments broadcast."""
        cell, base = self.rows().cell, np.left_shift(key, _MINUTE_BITS, dtype=np.int64)
        low, high = (
            cell.searchsorted(base + np.maximum(edge, 0)) for edge in np.broadcast_arrays(start, stop)
        )
        return np.asarray(self._sums[:, high] - self._sums[:, low])

    def is_stray_traffic(self, start: int, stop: int) -> bool:
        """Whether refusals are mostly on routes that never worked, or nearly all from one of the tenants."""
        start = min(max(start, self.detail_from), stop)
        refused = self.sums(np.arange(SERVICE, TENANTS.stop), start, stop)[1]
        routes = np.array(list(self._served_routes - {-1}), dtype=np.int64)
        if len(routes) and 2 * self.sums(routes, start, stop)[1].sum() <= refused[SERVICE]:
            return True
        worst = TENANTS.start + int(refused[TENANTS.start :].argmax())
        return bool(
            refused[worst] >= _ONE_TENANT_SHARE * refused[SERVICE] and self._served_tenants - {worst, -1}
        )

    def _append(self, key: Ints, minute: Ints, served: Ints, refused: Ints) -> None:
        rows = (key >= 0) & (served + refused > 0)
        self._parts.append(Rows((key[rows] << _MINUTE_BITS) + minute[rows], served[rows], refused[rows]))
        self.size += len(self._parts[-1].cell)
        if len(self._parts) > _MAX_PARTS:
            self.rows()


def _tenant_key(name: str) -> int:
    return -1 if name in ("", OTHER) else TENANTS[zlib.crc32(name.encode(errors="replace")) % len(TENANTS)]
