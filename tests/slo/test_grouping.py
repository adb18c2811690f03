"""Every way of adding up by key gives what a dictionary would."""

from collections import Counter

import numpy as np
import pytest

from inferslo.slo.breakdown import Breakdown
from inferslo.slo.grouping import Grouping, count_by

CHANCE = np.random.default_rng(1)
KEYS = {
    "none": np.zeros(0, np.int64),
    "one": np.full(50, 7),
    "runs": np.repeat([5, 3, 5, 10**12], 100),
    "close": CHANCE.integers(10, size=400) * 3 - 9,
    "far apart": CHANCE.integers(10, size=400) * 10**9,
}


@pytest.mark.parametrize("keys", KEYS.values(), ids=KEYS)
@pytest.mark.parametrize("unknown_share", [0, 0.5, 1])
def test_sums_and_counts(keys, unknown_share):
    chance = np.random.default_rng(2)
    values = chance.integers(100, size=len(keys)).astype(float)
    values[(chance.random(len(keys)) < unknown_share) | ((keys == 3) & (unknown_share > 0))] = np.nan
    counts, sums = Counter(), Counter()
    for key, value in zip(keys.tolist(), values.tolist(), strict=True):
        if value >= 0:
            counts[key] += 1
            sums[key] += value

    grouping, everything = Grouping(keys), sorted(Counter(keys.tolist()).items())

    assert list(zip(grouping.keys, grouping.rows, strict=True)) == everything
    assert list(zip(*count_by(keys), strict=True)) == everything
    assert grouping.keys[grouping.codes()].tolist() == keys.tolist()
    assert list(zip(*grouping.known(values), strict=True)) == [(k, counts[k], sums[k]) for k in sorted(sums)]
    assert grouping.sums(values >= 0).tolist() == [counts[key] for key, _ in everything]


@pytest.mark.parametrize("sizes", [(), (0, 5), (40, 3), (3, 40, 0, 7, 40)], ids=str)
def test_breakdowns_add_up_whichever_keys_they_share(sizes):
    chance = np.random.default_rng(3)
    parts = [Breakdown(np.sort(chance.permutation(60)[:size]), np.arange(1.0, size + 1)) for size in sizes]
    expected = sum((Counter(dict(zip(part.keys, part.values, strict=True))) for part in parts), Counter())

    total = Breakdown.total(parts)

    assert list(zip(total.keys, total.values, strict=True)) == sorted(expected.items())
