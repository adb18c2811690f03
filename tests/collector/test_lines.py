"""The quick ways to search a block of lines find what a plain search does."""

import random

import pytest

from inferslo.collector.framing.lines import Lines


@pytest.mark.parametrize("lengths", [(0,), (0, 9), (9000,), (0, 9000), (*[0] * 20, 9000)])
@pytest.mark.parametrize("share", [0, 0.02, 0.9])
def test_line_ends_and_markers_are_found_in_short_and_long_lines(lengths, share):
    chance = random.Random(1)
    rows = [
        b"x" * chance.choice(lengths) + (chance.choice([b"ab", b"cd", b"abab"]) * (chance.random() < share))
        for _ in range(300)
    ]
    lines = Lines.numbered(b"\n".join([*rows, b""]), 1)
    assert (lines.ends - lines.starts).tolist() == list(map(len, rows))
    assert lines.holding([b"ab", b"cd"]).tolist() == [b"ab" in row or b"cd" in row for row in rows]
