"""A line's result depends on that line alone: not on cuts, restarts or neighbours."""

import csv
import io
import json
import math
import random
from collections import Counter

import pytest

from inferslo.records import NUMBERS
from tests.support.decoding import decode

SECRET = "hunter2-7f3a"
LIMITS = {"line_size": 1024, "json_depth": 6, "label_length": 20}
NUMBERS_AS_WRITTEN = [0, 1, 12, 2400.7, "300", "12.5", "1,234", "1.234", "12,5", " 7 ", "1_0", "", "-", None]
NUMBERS_AS_WRITTEN += [
    True,
    False,
    -1,
    1e18,
    10**400,
    math.nan,
    "NaN",
    "inf",
    "2.4s",
    "80 ms",
    "1m3s",
    [1],
    {},
]
TIMES = ["2026-03-01T12:00:00Z", "2026-03-01T12:00:00.123Z", "2026-03-01 12:00:00,5", "2026-02-30T12:00:00Z"]
TIMES += [
    "2026-03-01T12:00:00.123456789+05:30",
    "2026-03-01T12:00:00-0800",
    "2026-03-29T02:30:00",
    "13/03/2026",
]
TIMES += [
    "2026-10-25T02:30:00",
    "2026-03-01T25:00:00Z",
    "01/02/2026 10:00",
    "1772366400",
    1772366400123,
    0,
    "",
]
TIMES += [
    "0001-01-01T00:00:00Z",
    "2026-03-01T12:00:60Z",
    "2026-03-01T12:00:0éZ",
    "a\nb",
    None,
    True,
    [],
    1.7e18,
]
LABELS = ["a", "b", " a ", "é😀", "x" * 30, "", None, 1, 1.0, True, 0, False, "\ud800", ["a"], {"name": "n"}]
STATUSES = [
    "ok",
    "OK",
    200,
    "200",
    200.0,
    504,
    429,
    "weird",
    True,
    False,
    1,
    0,
    None,
    "",
    {"code": 503},
    [500],
]
CHOICES = {
    **dict.fromkeys(("latency_ms", "Duration_MS", "ttft_s", "input_tokens", "cost_usd"), NUMBERS_AS_WRITTEN),
    **dict.fromkeys(("ts", "timestamp", "start_time"), TIMES),
    **dict.fromkeys(("model", "tenant", "stream", "request_id"), LABELS),
    **dict.fromkeys(("status", "status_code"), STATUSES),
    "latency": [None, "2s", "3ms", 5, {"ms": 4}],
    "usage": [{"completion_tokens": 3}, {"prompt_tokens": "4"}, None, "x", {}],
    "usage.completion_tokens": [9, None],
    "route": ["/chat", f"/chat?key={SECRET}", "/runs/12345"],
    "error": [None, "", f"CUDA out of memory {SECRET}", {"message": "timed out"}, False],
    "prompt": [SECRET, f'{SECRET} "status=500" \\ }}{{ [\n', SECRET * 100, [[[[[[[SECRET]]]]]]]],
    "msg": ["done"],
}


def records(rng, count):
    """Yield records whose values are mostly alike, so that blocks take the fast paths as well."""
    usual = {key: rng.choice(values) for key, values in CHOICES.items() if rng.random() < 0.4}
    odd = rng.choice([0, 0.002, 0.02, 0.3])
    for _ in range(count):
        record = usual | {key: rng.choice(values) for key, values in CHOICES.items() if rng.random() < odd}
        yield {key: value for key, value in record.items() if rng.random() >= odd}


def as_text(value):
    return "" if value is None else value if isinstance(value, str) else json.dumps(value)


def damaged(rng, line):
    others = [line[: rng.randint(0, len(line))], line + line, "", f"oops {SECRET}", "[1]", f"\0\0{line}"]
    return rng.choice(others) if rng.random() < 0.04 else line


def json_lines(rng):
    prefix = rng.choice(["", "", "2026-03-01 12:00:01,5 INFO [app] "])
    prefixes = [prefix] * 20 + ["", "2026-03-01T12:00:02Z {t} "]
    return [damaged(rng, rng.choice(prefixes) + json.dumps(record)) for record in records(rng, 60)]


def logfmt_lines(rng):
    def pair(key, value):
        text = as_text(value)
        return f"{key}={text if text.isascii() and text.replace('.', '').isalnum() else json.dumps(text)}"

    return [damaged(rng, " ".join(pair(*item) for item in record.items())) for record in records(rng, 60)]


def json_array(rng):
    indent = rng.choice([None, 0, 2])
    elements = [damaged(rng, json.dumps(record, indent=indent)) for record in records(rng, 40)]
    return "[null,\n" + ",\n".join(elements) + "]"


def csv_file(rng):
    text = io.StringIO()
    writer = csv.DictWriter(text, CHOICES, delimiter=rng.choice(",;\t"), lineterminator="\n")
    writer.writeheader()
    writer.writerows({key: as_text(value) for key, value in record.items()} for record in records(rng, 40))
    header, *rows = text.getvalue().split("\n")
    return "\n".join(["My export", header, *(damaged(rng, row) for row in rows)])


WRITERS = {
    "json": lambda rng: "\n".join(json_lines(rng)),
    "logfmt": lambda rng: "\n".join(logfmt_lines(rng)),
    "array": json_array,
    "csv": csv_file,
}


def counted(result):
    """A restart forgets whether any request has been seen, which only this notice depends on."""
    result.notices.pop("no_requests", None)
    return result


@pytest.mark.parametrize("writer", WRITERS)
def test_cuts_and_restarts_change_nothing(writer):
    for seed in range(25):
        rng = random.Random(seed)
        text = WRITERS[writer](rng).replace("\n", rng.choice(["\n", "\n", "\r\n", "\r"]))
        data = text.encode(rng.choice(["utf-8"] * 3 + ["utf-8-sig", "utf-16", "utf-32-be"]), "replace")
        whole = counted(decode(data, limits=LIMITS))
        for restart in (False, True):
            cuts = [
                rng.randint(0, rng.choice([10, len(data), len(data)])) for _ in range(rng.choice([2, 25]))
            ]
            result = counted(decode(data, cuts=cuts, restart=restart, limits=LIMITS))
            assert result == whole, (seed, restart)
            assert {rejection.line for rejection in whole.rejections} <= {r.line for r in result.rejections}
            assert SECRET not in repr(result)


@pytest.mark.parametrize(("name", "writer"), [("json", json_lines), ("logfmt", logfmt_lines)])
def test_a_line_reads_the_same_alone_and_in_a_block(name, writer):
    for seed in range(20):
        rng = random.Random(seed)
        settings = {"format": name, "limits": LIMITS, "timezone": rng.choice([None, "Europe/Berlin"])}
        settings["decimal_mark"] = rng.choice([None, "point", "comma"])
        lines = writer(rng)
        together = counted(decode("\n".join(lines), **settings))
        alone = [counted(decode(line, **settings)) for line in lines]
        assert together.requests == [request for result in alone for request in result.requests], seed
        assert together.rejected == sum((result.rejected for result in alone), Counter()), seed
        assert together.notices == sum((result.notices for result in alone), Counter()), seed
        assert together.ignored == sum(result.ignored for result in alone), seed


@pytest.mark.parametrize("writer", WRITERS)
def test_corrupt_bytes_never_raise_or_poison(writer):
    for seed in range(25):
        rng = random.Random(seed)
        data = bytearray(WRITERS[writer](rng).encode(errors="replace"))
        for _ in range(rng.choice([5, 200])):
            data[rng.randrange(len(data))] = rng.choice([rng.randrange(256), *b'"\\{}[],:=\n\r-e.'])
        result = decode(bytes(data), limits=LIMITS, fields=rng.choice([{}, {"queue_wait": "ts-start_time"}]))
        values = [value for name in NUMBERS for value in result.column(name) if value is not None]
        assert all(0 <= value < 1e10 for value in values), seed


@pytest.mark.parametrize(
    "text",
    [
        '[{"status":"ok","p":"a\\"}\\\\"},\r\n null,{"status":\n504, "p":[{"é":"😀"}]}, 7, "x"]',
        '\n{\n "status": "ok"\n}\n{\n "status": 504\n}',
        'status,note\r\nok,"a\r\n""b"""\r\n504,é\r\n',
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-8"])
def test_a_restart_after_every_byte(text, encoding):
    data = text.encode(encoding)
    result = decode(data, cuts=range(len(data)), restart=True)
    assert [outcome.word for outcome in result.column("outcome")] == ["ok", "timeout"]
    assert result == decode(data)
