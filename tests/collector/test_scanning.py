"""Scanning a block for one layout gives what parsing each of its lines gives."""

import gc
import json
import random
import re
from itertools import product

import numpy as np
import pytest

from inferslo.collector.columns import texts
from inferslo.collector.columns.decimals import short_decimals
from inferslo.collector.formats.json_lines import JsonLines
from inferslo.collector.framing import scanner
from inferslo.collector.framing.lines import Lines
from tests.collector.test_decoder_properties import CHOICES, LIMITS, SECRET, as_text, damaged
from tests.support.decoding import decode, jsonl
from tests.support.server_logs import cri

SIGNS = b'"\\{}[],:= \t\0-+e.019\xff\xc3\x1b\x1f\n'
MAKERS = {
    "ts": lambda rng: f"2026-02-{rng.randint(1, 29):02}T12:00:{rng.uniform(8, 59):.{rng.choice([3, 6])}f}Z",
    "start_time": lambda rng: rng.choice([1772366400, 1772366400123, 1772366400 + rng.random()]),
    "request_id": lambda rng: rng.choice([f"{rng.getrandbits(64):x}"] * 5 + [7, None, "é"]),
    "model": lambda rng: rng.choice(["a", "a-long-model-name-1", "a-long-model-name-2", "a b", ""]),
    "tenant": lambda rng: rng.choice([1, 0, 2.5, True, None, "t"]),
    "stream": lambda rng: rng.random() < 0.5,
    "latency_ms": lambda rng: round(10 ** rng.uniform(-2, 6), rng.choice([0, 1, 3, 17])),
    "ttft_s": lambda rng: rng.choice([None, 0, 0.25, -1, "0.5", "80ms"]),
    "input_tokens": lambda rng: rng.choice([rng.randrange(10 ** rng.randint(1, 11)), 1.234]),
    "status": lambda rng: rng.choice(["ok", "ok", 200, 504, "weird", None]),
    "error": lambda rng: rng.choice([None, None, "", "out of memory"]),
    "usage": lambda rng: rng.choice([{"completion_tokens": rng.randrange(99), "total": 1}] * 5 + [None]),
    "http": lambda rng: {"response": {"status_code": 429}, "path": "/runs/1"},
    "cache": lambda rng: {"status": "miss", "age": 1.5},
    "msg": lambda rng: rng.choice([f"done, {SECRET}", "{}"]),
    "pid": lambda rng: rng.randrange(5000),
}


def records(rng):
    """Yield records of one layout, in which now and then a key is missing, added or has an odd value."""
    keys = rng.sample(list(MAKERS), rng.randint(3, len(MAKERS)))
    odd = rng.choice([0, 0.003, 0.02])
    for _ in range(120):
        record = {key: MAKERS[key](rng) for key in keys if key == keys[0] or rng.random() > 5 * odd}
        yield record | {key: rng.choice(values) for key, values in CHOICES.items() if rng.random() < odd / 2}


def json_lines(rng):
    separators = rng.choice([(",", ":"), (", ", ": ")])
    return [json.dumps(record, separators=separators, ensure_ascii=False) for record in records(rng)]


def logfmt_lines(rng):
    def pair(key, value):
        text = as_text(value).replace("é", "e")
        return f'{key}="{text}"' if " " in text else f"{key}={text}"

    return [
        " ".join(pair(key, value) for key, value in record.items() if key not in ("usage", "http", "cache"))
        for record in records(rng)
    ]


def corrupted(rng, data, times):
    data = bytearray(data)
    for _ in range(times):
        at = rng.randrange(len(data))
        data[at : at + rng.randint(0, 1)] = rng.choice([b"", *(bytes([sign]) for sign in SIGNS)])
    return bytes(data)


@pytest.fixture
def both_ways(monkeypatch):
    """Return a function that decodes with scanning and without, and says how many lines were scanned."""
    scanned = []
    finish = scanner.Scanner.finish

    def counting(self):
        scanned.append(np.count_nonzero(fits := finish(self)))
        return fits

    def run(data, **settings):
        scanned.clear()
        results = []
        for fewest in (10**9, 1):
            monkeypatch.setattr(scanner, "_FEWEST_LINES", fewest)
            results.append(decode(data, **settings))
        parsed, fast = results
        assert fast == parsed
        assert fast.rejections == parsed.rejections
        assert set(fast.messages.splitlines()) == set(parsed.messages.splitlines())
        assert fast.detected.unused_keys == parsed.detected.unused_keys
        mappings = [{name: set(keys) for name, keys in one.detected.mapping.items()} for one in results]
        assert mappings[0] == mappings[1]
        return sum(scanned)

    monkeypatch.setattr(scanner.Scanner, "finish", counting)
    return run


@pytest.mark.parametrize(("name", "writer"), [("json", json_lines), ("logfmt", logfmt_lines)])
@pytest.mark.parametrize("seed", range(15))
def test_scanned_lines_read_as_parsed_ones(both_ways, name, writer, seed):
    rng = random.Random(seed)
    data = "".join(damaged(rng, line) + "\n" for line in writer(rng)).encode(errors="replace")
    data = corrupted(rng, data, rng.choice([0, 10, 40]))
    both_ways(
        data,
        format=name,
        cuts=[rng.randrange(len(data)) for _ in range(rng.choice([0, 2]))],
        limits=LIMITS | {"json_depth": rng.choice([2, 6, 6])},
        decimal_mark=rng.choice([None, "point", "comma"]),
        timezone=rng.choice([None, "Europe/Berlin"]),
        fields=rng.choice([{}, {}, {"queue_wait": "ts-start_time"}, {"priority": "cache.status"}]),
    )


@pytest.mark.parametrize(("name", "writer"), [("json", json_lines), ("logfmt", logfmt_lines)])
def test_most_lines_of_one_program_are_scanned(both_ways, name, writer):
    logs = [writer(random.Random(seed)) for seed in range(5)]
    scanned = sum(both_ways("\n".join([*lines, ""]).encode(errors="replace"), format=name) for lines in logs)
    assert scanned > 0.8 * sum(map(len, logs))


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("json", b'{"model":"m","pid":10,"usage":{"prompt_tokens":105},"latency_ms":10.5,"stream":true}'),
        ("logfmt", b'model=m msg="a b" pid=10 latency_ms=10.5 status=504'),
    ],
)
def test_every_slip_of_one_byte(both_ways, name, line):
    # A block has room for only so many spellings of its keys.
    places = [at for at in range(len(line)) if not re.fullmatch(rb"[a-z_]{2}", line[at : at + 2])]
    slips = product(places, (0, 1), [b"", *(bytes([sign]) for sign in SIGNS)])
    rows = [line[:at] + sign + line[at + over :] for at, over, sign in slips]
    first = (line + b"\n") * 50
    assert both_ways(first + b"\n".join([*rows, b""]), format=name, cuts=[len(first)]) > 100


def test_every_slip_of_one_byte_in_a_cri_prefix(both_ways):
    good = cri('{"latency_ms":5}\n')
    last = good.replace(b"stdout", b"stderr").replace(b"456789Z", b"+01:00")
    slips = product(range(last.index(b"{")), (b"", b"x", b" ", b"\0", b"1234567"))
    blocks = [good + last] + [good + last[:at] + sign + last[at + 1 :] for at, sign in slips]
    assert both_ways(b"".join(blocks), cuts=np.cumsum(list(map(len, blocks))).tolist()) > len(blocks)


def read_texts(words):
    lines = Lines.of([word.encode() for word in words], range(len(words)))
    walker = scanner.Scanner(lines)
    return walker.read(b"", b"\n", 3, walker.fits)[1]


def test_short_decimals_are_exactly_what_float_gives():
    rng = random.Random(1)
    words = ["".join(rng.choices("00123456789../:-e", k=rng.randint(0, 10))) for _ in range(20_000)]

    def expected(word):
        try:
            return float(json.loads(word)) if len(word) <= 8 and not set(word) & set("-e") else None
        except ValueError:
            return None

    plain, numbers = short_decimals(read_texts(words))
    assert np.where(plain, numbers, None).tolist() == list(map(expected, words))


@pytest.mark.parametrize("mixer", [texts._MIXER, np.uint64(1), np.uint64(0)])
def test_labels_stay_apart_whatever_their_hashes(monkeypatch, mixer):
    monkeypatch.setattr(texts, "_MIXER", mixer)
    words = [f"a-model-{number % 700}" for number in range(2000)]
    column = texts.encode(read_texts(words))
    assert [column.values[code] for code in column.codes] == words


def test_a_scan_leaves_nothing_for_the_garbage_collector():
    """The agent collects rarely, so a cycle would keep many blocks alive."""
    data = jsonl(*[{"usage": {"prompt_tokens": 1}, "status": "ok"}] * 2000)
    gc.collect()
    gc.disable()
    try:
        assert len(decode(data).requests) == 2000
        assert not any(isinstance(thing, scanner.Scanner | Lines) for thing in gc.get_objects())
    finally:
        gc.enable()


@pytest.mark.parametrize("wrap", [str.encode, cri])
def test_a_large_block_that_turns_out_not_to_fit_is_parsed_in_parts(both_ways, monkeypatch, wrap):
    def parse(self, lines, out):
        sizes.append(len(lines.data))
        return usual(self, lines, out)

    sizes, usual = [], JsonLines.parse
    monkeypatch.setattr(JsonLines, "parse", parse)
    first = wrap(jsonl(*[{"latency_ms": 5, "msg": "x" * 100}] * 200))
    rest = wrap(jsonl(*({"latency_ms": number, "msg": ["x" * 1000]} for number in range(2100))))
    assert both_ways(first + rest, cuts=[len(first)]) > 100
    assert max(sizes) < 1.25 * 2**20


@pytest.mark.parametrize("longest", [1, 9, 300])
def test_every_line_feed_is_found(longest):
    lengths = np.random.default_rng(1).integers(8 * (longest > 9), longest, 500)
    lines = Lines.numbered(b"".join(b"x" * length + b"\n" for length in lengths), 7)
    assert (lines.numbers, lines.ends.tolist()) == (range(7, 507), (np.cumsum(lengths + 1) - 1).tolist())
