"""Bad and total requests by minute: all that budgets and burn alerts are made from."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec import Struct

from inferslo.records import Ints, Labels


class Tally(Struct, frozen=True):
    bad: int = 0
    total: int = 0

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.bad + other.bad, self.total + other.total)

    def __sub__(self, other: "Tally") -> "Tally":
        return Tally(self.bad - other.bad, self.total - other.total)

    @property
    def good(self) -> int:
        return self.total - self.bad


@dataclass(frozen=True, slots=True)
class Counts:
    """Sparse rows in any order: in `minute[i]`, `groups[group[i]]` had `bad[i]` of `total[i]`.

    Rows for the same minute and group add up. Without `group_by` the only group is `()`.
    Maintenance is not taken out: whoever reads the counts does that.
    """

    groups: Sequence[Labels]
    group: Ints
    minute: Ints
    bad: Ints
    total: Ints
