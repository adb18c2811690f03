"""What probes have cost, and how much of the logged traffic they may be."""

import numpy as np
from msgspec import Struct

from inferslo.ledger import families
from inferslo.ledger.store import Ledger
from inferslo.ledger.sums import DAYS, Rows
from inferslo.records import Labels
from inferslo.slo.windows import Span, minute_of

_TOKENS = "probes:tokens"
_IN_LOGS = "probes:in_logs"


class ProbeShare(Struct, frozen=True):
    probes: int
    """Those sent to a server whose log cannot tell them from real requests."""
    requests: int
    """All that were read from logs."""

    @property
    def ratio(self) -> float:
        """An upper bound, since a server may not log a probe that failed."""
        return min(self.probes / self.requests, 1.0)


def probe_share(ledger: Ledger, span: Span) -> ProbeShare | None:
    """Return None if no probe can be among the span's requests."""
    probes = sum(each.requests for each in ledger.sums.over(_IN_LOGS, [span]).values())
    logged = ledger.sums.over(families.LINES, [span]).get(families.REQUESTS) if probes else None
    return ProbeShare(probes, logged.requests) if logged else None


def count_in_logs(ledger: Ledger, probe: str, at: float) -> None:
    _add(ledger, _IN_LOGS, probe, at, 1)


def spend(ledger: Ledger, probe: str, at: float, tokens: float) -> None:
    """A negative amount gives back what was set aside and not used."""
    _add(ledger, _TOKENS, probe, at, tokens)


def spent_today(ledger: Ledger, probe: str, now: float) -> float:
    midnight = minute_of(now) // DAYS * DAYS
    spent = ledger.sums.over(_TOKENS, [Span(midnight, midnight + DAYS)]).get(_key(probe))
    return spent.value if spent else 0


def _key(probe: str) -> Labels:
    return (("probe", probe),)


def _add(ledger: Ledger, family: str, probe: str, at: float, amount: float) -> None:
    one = np.ones(1, dtype=np.int64)
    ledger.sums.add(family, Rows([_key(probe)], one * 0, one * minute_of(at), one * amount, one))
