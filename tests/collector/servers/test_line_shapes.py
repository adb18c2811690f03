"""Matching each shape of line once gives what matching every line does."""

import random
import re

import pytest

from inferslo.collector.formats import servers
from inferslo.collector.formats.servers import line_shapes, text
from tests.support.decoding import decode
from tests.support.server_logs import CAPTURES, SAMPLES

DECLARED = {kind.name: kind for kind in servers.FORMATS if issubclass(kind, text.TextFormat)}
LOGS = {name: one.text for name, one in SAMPLES.items() if one.format in DECLARED and one.text[0] != "{"}
LOGS |= {path.name: path.read_text() for path in sorted(CAPTURES.glob("ollama*.log"))}


@pytest.fixture
def read_both_ways(monkeypatch):
    def read(log, **settings):
        used = []

        def match_by_shape(*arguments):
            used.append(line_shapes.match_by_shape(*arguments))
            return used[-1]

        monkeypatch.setattr(text, "match_by_shape", match_by_shape)
        monkeypatch.setattr(line_shapes, "MIN_LINES_PER_SHAPE", 1)
        monkeypatch.setattr(text, "MIN_LINES", 2)
        by_shape = decode(log, **settings)
        monkeypatch.setattr(text, "MIN_LINES", 10**9)
        assert by_shape == decode(log, **settings)
        assert by_shape.requests
        return any(used)

    return read


@pytest.mark.parametrize("name", LOGS)
def test_other_digits_ids_and_damage_read_the_same(name, read_both_ways):
    chance = random.Random(1)

    def changed(line):
        line = re.sub(
            r"(?<!\[)\d", lambda d: d[0] if chance.random() > 0.03 else str(chance.randrange(10)), line
        )
        line = re.sub(r"\br1\b|(?:ab){16}", lambda _: f"{chance.getrandbits(128):032x}", line)
        at = chance.randrange(len(line) + 1)
        damage = [line[:at], line[:at] + line[at + 1 :], line.replace("ZEBRA", "é" * 150)]
        return re.sub("\x1b(?!\\[\\d+m)", "", chance.choice([line] * 12 + damage))

    rows = LOGS[name].splitlines()[:200]
    log = "\n".join(rows + [changed(chance.choice(rows)) for _ in range(600)]) + "\n"
    assert read_both_ways(log)


@pytest.mark.parametrize("odd", [b"\xff", b"a\0", b"\x1b"])
def test_unusual_bytes_are_left_to_the_pattern(odd, read_both_ways):
    log = SAMPLES["nginx"].text.encode().replace(b"OpenAI", odd) * 10
    assert not read_both_ways(log, format="nginx")


def test_a_pattern_that_names_a_digit_is_matched_line_by_line():
    log = b"200\n500\n" * 10
    assert line_shapes.match_by_shape(re.compile(r"(?:(?P<status>5\d\d)()|).*\n"), log) is None
    columns, _ = line_shapes.match_by_shape(re.compile(r"(?:(?P<status>\d{3})()|).*\n"), log)
    assert list(columns["status"]) == ["200", "500"] * 10
