"""Each limit at its default, just under and far over, through real processes under a memory cap."""

import gzip
import json
import subprocess
import time
from collections import Counter

import pytest
import zstandard

from tests.support.capped import (
    BODY_SIZE,
    GOOD,
    HEAD,
    LINE_SIZE,
    MIB,
    SOAK,
    capped,
    capped_agent,
    counts,
    filled,
    nested,
)
from tests.support.processes import eventually
from tests.support.server_logs import cri, docker

EMOJI = "😀".encode()
"""One makes Python's copy of a text four times the size."""
soak = pytest.mark.skipif(not SOAK, reason="runs in `make soak`")


def odd_lines():
    """Yield lines, each with the reason for its rejection, or None if it counts."""
    yield filled(HEAD + b'"a":[', b'{"b":"cd","e":1.5},', b"1]}"), None
    yield filled(HEAD + b'"a":"', b"b", b'"}', LINE_SIZE + 1), "too_long"
    yield nested(100), None
    yield nested(101), "too_deep"
    yield nested(MIB), "too_deep"
    if SOAK:
        for key in (b"prompt", b"error", b"route", b"request_id"):
            yield filled(HEAD + b'"%s":"' % key, b'a \\"b\\\\', EMOJI + b'"}'), None
        for unit in (b"1.5,", b'"ab",', b"[],", b"NaN,"):
            yield filled(HEAD + b'"tenant":[', unit, b"1]}"), None
        yield filled(HEAD + b'"tenant":[', b"1.5,", EMOJI), "invalid_json"
        yield filled(HEAD, b'"a":1,', b'"b":1}'), "too_complex"
        yield filled(HEAD + b'"a":', b"[", b""), "too_deep"


def ordeal():
    """Return a log, how many requests it holds by model, and its rejections."""
    lines, reasons = zip(*odd_lines(), strict=True)
    models = {"good": len(lines) + 1, "odd": reasons.count(None)}
    return GOOD + GOOD.join(lines) + GOOD, models, dict(Counter(filter(None, reasons)))


def settled(agent, models):
    eventually(lambda: counts(agent.metrics(), "requests", "model") == models, f"{models}")
    return counts(agent.metrics(), "rejected_lines", "reason")


def test_a_followed_file(tmp_path):
    log, models, rejected = ordeal()
    with capped_agent(tmp_path, "sources: [{path: a.log}]") as agent:
        (tmp_path / "a.log").write_bytes(log)
        assert settled(agent, models) == rejected
    assert "raise limits.line_size" in (tmp_path / "agent.log").read_text()


def test_standard_input_and_a_line_that_does_not_end(tmp_path):
    log, models, rejected = ordeal()
    with capped_agent(tmp_path, "sources: [{path: '-'}]", stdin=subprocess.PIPE, bufsize=0) as agent:
        agent.process.stdin.write(log)
        for _ in range(640 if SOAK else 17):
            agent.process.stdin.write(b"a" * MIB)
        assert settled(agent, models) == rejected | {"too_long": 2}
        agent.process.stdin.write(b"\n" + GOOD)
        assert settled(agent, models | {"good": models["good"] + 1}) == rejected | {"too_long": 2}


def test_pushes(tmp_path):
    with capped_agent(tmp_path, "") as agent:

        def push(body):
            return agent.http.post("/v1/requests", content=body)

        for line, reason in odd_lines():
            reply = push(GOOD + line + GOOD).json()
            assert [error["reason"] for error in reply["errors"]] == [reason] * bool(reason)
            assert reply["accepted"] == 3 - bool(reason)
        full = filled(HEAD + b'"a":[', b"1.5,", b"1]}", BODY_SIZE // 2 - 1) * 2
        assert push(full).json()["accepted"] == 2
        for body in (full + b"\n", iter([full] * 4)):
            refusal = push(body)
            assert refusal.status_code == 413 and "limits.body_size" in refusal.text
        assert counts(agent.metrics(), "pushes", "result")["too_large"] == 2


@soak
@pytest.mark.parametrize(
    ("start", "row", "end"),
    [
        pytest.param(b"", GOOD, b"", id="lines"),
        pytest.param(b"[", b'{"status":200},', b"null]", id="array"),
        pytest.param(b"status\r", b"ok\r", b"", id="csv"),
        pytest.param(b"", b'{"status":"ok","request_id":[%s1]}\n' % (b"{}," * 300_000), b"", id="bulky ids"),
    ],
)
def test_a_full_body_of_small_requests_is_stored_whole_or_refused(tmp_path, start, row, end):
    rows = (BODY_SIZE - 16) // len(row)
    with capped_agent(tmp_path, "") as agent:
        reply = agent.http.post("/v1/requests", content=start + row * rows + end)
        stored = agent.metrics().sum("inferslo_requests_total") or 0
        assert (reply.status_code, stored) in ((200, rows), (413, 0))


def test_labels_combinations_and_times(tmp_path):
    def line(**fields):
        return json.dumps({"status": "ok", "latency_ms": 5, "model": "m", **fields}) + "\n"

    with capped_agent(tmp_path, "sources: [{path: a.log}]") as agent:

        def push(*lines):
            agent.http.post("/v1/requests", content="".join(lines)).raise_for_status()
            return counts(agent.metrics(), "notices", "kind")

        routes = [line(route=f"/r{number}x") for number in range(498)]
        assert push(line(route="a" * 200), line(ts=time.time() + 240), *routes) == {}
        assert push(line(route="a" * 100_000)) == {"long_label": 1}
        assert push(line(ts=time.time() + 600), line(ts=time.time() + 10**9))["future_timestamp"] == 2
        assert push(*(line(route=f"/s{n}x", status="error") for n in range(5000)))["too_many_combinations"]
        by_route = counts(agent.metrics(), "requests", "route")
        assert (len(by_route), by_route["a" * 200], by_route["other"]) == (501, 2, 5000)
        assert agent.report()["requests"] == 5503


@pytest.mark.parametrize("command", ["report", pytest.param("inspect", marks=soak)])
def test_the_commands_that_read_a_whole_log(tmp_path, command):
    log, models, _ = ordeal()
    (tmp_path / "a.log").write_bytes(log)
    ended = capped(command, tmp_path / "a.log", "--format", "json")
    assert f'"requests": {sum(models.values())},' in ended.out
    assert all(f"raise limits.{key}" in ended.out + ended.err for key in ("line_size", "json_depth"))


CSV, LOGFMT = b"status,latency_ms,prompt\nok,5,", b"status=ok latency_ms=5 prompt="
WIDE = HEAD + b"".join(b'"k%d":1,' % number for number in range(120)) + b'"a":1}\n'
ONE_REQUEST = {
    "logfmt": lambda: filled(LOGFMT + b'"', b"a b\\n", EMOJI + b'"'),
    "csv": lambda: filled(CSV + b'"', b'a ""b', EMOJI + b'"'),
    "csv over many lines": lambda: filled(CSV + b'"', b"a b " * 500 + EMOJI + b"\n", b'"'),
    "csv of commas": lambda: CSV + b"\n" + filled(b"", b"ab,", EMOJI),
    "banner": lambda: filled(b"", b"a b ", EMOJI) + GOOD,
    "array": lambda: b"[" + filled(HEAD + b'"a":[', b"1.5,", b"1]}") + b"]",
    "cri": lambda: cri(filled(HEAD + b'"a":[', b"1.5,", b"1]}").decode()),
    "docker": lambda: docker(filled(HEAD + b'"a":"', b"b", EMOJI + b'"}', 15 * MIB).decode(), LINE_SIZE),
    "tiny lines after a wide one": lambda: WIDE + b"{}\n" * 700_000,
}


@soak
@pytest.mark.parametrize("name", ONE_REQUEST)
def test_the_largest_line_of_other_formats(tmp_path, name):
    with capped_agent(tmp_path, "sources: [{path: a.log}]") as agent:
        (tmp_path / "a.log").write_bytes(ONE_REQUEST[name]())
        eventually(lambda: agent.metrics().sum("inferslo_requests_total") == 1, "the request")
        eventually(lambda: agent.metrics().sum("inferslo_source_unread_bytes") == 0, "the rest")


def first_line(name):
    """The agent takes files that start alike for copies of one log."""
    return GOOD.replace(b"{", b'{"request_id":"%s",' % name.encode())


def bombs(mebibytes):
    """Yield archives of two good lines around one of this size."""
    for name, pack in (("a.gz", gzip.compress), ("b.zst", zstandard.compress)):
        yield name, pack(first_line(name)) + pack(b"a" * 16 * MIB) * (mebibytes // 16) + pack(b"\n" + GOOD)


def wide_bomb(name):
    """Return one that fills the widest window that zstd unpacks unasked, 128 MiB."""
    wide = zstandard.ZstdCompressionParameters(window_log=27, hash_log=10, chain_log=10, strategy=1)
    packer = zstandard.ZstdCompressor(compression_params=wide).compressobj()
    return (
        b"".join(map(packer.compress, [first_line(name), *[b"a" * MIB] * 160, b"\n" + GOOD])) + packer.flush()
    )


def test_decompression_bombs(tmp_path):
    archives = dict(bombs(4096 if SOAK else 64))
    archives["nested.gz"] = gzip.compress(gzip.compress(b"a" * 16 * MIB))
    archives["wide.zst"] = wide_bomb("wide")
    archives["wider.zst"] = archives["wide.zst"][:5] + bytes([(31 - 10) << 3]) + archives["wide.zst"][6:]
    for name, content in archives.items():
        (tmp_path / name).write_bytes(content)
    ended = capped("report", *(tmp_path / name for name in archives), "--format", "json")
    assert json.loads(ended.out)["requests"] == 6
    for name in ("a.gz", "b.zst", "wide.zst"):
        assert f"{name}:2: line rejected: the line is longer than 16,777,216 bytes" in ended.err
    assert "nested.gz:1: line rejected: the line is in no known format" in ended.err
    assert "wider.zst: its zstd data has a window over 128 MiB" in ended.err


@soak
def test_decompression_bombs_under_an_agent(tmp_path):
    with capped_agent(tmp_path, "sources: [{path: 'logs/*'}]") as agent:
        (tmp_path / "logs").mkdir()
        for name, content in [*bombs(64), *((f"{name}.zst", wide_bomb(name)) for name in "xyz")]:
            (tmp_path / "logs" / name).write_bytes(content)
        assert settled(agent, {"good": 10}) == {"too_long": 5}


@pytest.mark.parametrize("repeats", [r"(a|aa)+", *([r".*a.*a.*a.*a.*\w"] if SOAK else [])])
def test_a_pattern_that_runs_away_costs_only_its_line(tmp_path, repeats):
    good = "200 aaaaa\n"
    config = f"sources: [{{path: a.log, pattern: '^(?P<status>\\d+) {repeats}$', labels: {{model: good}}}}]"
    with capped_agent(tmp_path, config) as agent:
        (tmp_path / "a.log").write_text(good + f"200 {'a' * 5000}!\n" + good)
        assert settled(agent, {"good": 2}) == {"slow_pattern": 1}
    assert "`pattern:` took too long" in (tmp_path / "agent.log").read_text()


def test_an_alias_bomb_in_the_configuration(tmp_path):
    levels = (f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12))
    (tmp_path / "bomb.yaml").write_text(f"a0: &a0 x\n{''.join(levels)}limits: {{line_size: *a12}}")
    ended = capped("check", "-c", tmp_path / "bomb.yaml")
    assert ended.code == 2 and "bomb.yaml:1: the file has over 100,000 values" in ended.err
