from types import SimpleNamespace

import pytest
import regex

from tests.support.decoding import decode
from tests.support.server_logs import MARKER, NOON, cri, lines

PATTERN = r"^(?P<ts>\S+) done (?P<route>\S+) (?P<status>\w+)(?: in (?P<latency_ms>[\d.]+)ms)?"
LOG = lines(
    "starting", f"2026-03-01T12:00:00Z done /chat?q={MARKER} ok in 12.5ms", f"{NOON} done /chat timeout"
)


@pytest.mark.parametrize("data", [LOG.encode(), cri(LOG, 20)], ids=["bare", "cri"])
def test_named_groups_are_the_fields(data):
    result = decode(data, pattern=PATTERN)
    assert [(one.ts, one.route, one.outcome.word, one.latency_seconds) for one in result.requests] == [
        (NOON, "/chat", "ok", 0.0125),
        (NOON, "/chat", "timeout", None),
    ]
    assert (result.ignored, result.rejected, result.notices) == (1, {}, {})
    assert decode(data, pattern=PATTERN, cuts=range(len(data)), restart=True) == result


@pytest.mark.parametrize("text", ["/users/{id}", "/{s}", r"/\{id\}"])
def test_braces_around_a_word_are_plain_text(text):
    log = lines(text.replace("\\", "") + " 200", "x 500")
    assert len(decode(log, pattern=rf"^{text} (?P<status>\d{{3}})").requests) == 1


def test_a_time_that_looks_like_a_wrappers_is_left_for_the_pattern():
    assert decode("2026-03-01T12:00:00.000000000Z done /chat ok\n", pattern=PATTERN).column("ts") == [NOON]


@pytest.mark.parametrize("count", [3, 250])
def test_a_pattern_that_never_matches_is_reported_once(count):
    assert decode("other\n" * count, pattern=PATTERN, cuts=[12], restart=True).notices == {"no_requests": 1}


@pytest.mark.parametrize(
    ("pattern", "line"),
    [(r"^(?:a|aa)+ (?P<status>\d+)$", "a" * 60), (r".*a.*a.*a.* (?P<status>\d+)$", "a" * 9000)],
    ids=["exponential", "polynomial"],
)
def test_a_runaway_match_is_stopped_and_costs_no_other_line(pattern, line):
    result = decode(lines("aaa 200", line, "aaa 500"), pattern=pattern)
    assert [outcome.word for outcome in result.column("outcome")] == ["ok", "error"]
    assert [(one.line, one.reason) for one in result.rejections] == [(2, "slow_pattern")]


def test_a_block_full_of_runaway_matches_is_given_up(monkeypatch):
    monkeypatch.setattr("inferslo.collector.formats.servers.pattern._BLOCK_CPU_SECONDS", 0.3)
    result = decode(lines(*["a" * 60] * 10_000), pattern=r"^(?:a|aa)+ (?P<status>\d+)$")
    assert result.rejected == {"slow_pattern": 10_000}


def test_a_line_is_not_lost_when_the_process_is_paused_during_its_match(monkeypatch):
    before, compiled, pauses = decode(LOG, pattern=PATTERN), regex.compile(PATTERN), iter([0, 1, 1, 1])

    def search(*arguments, **options):
        if next(pauses, 0):
            raise TimeoutError
        return compiled.search(*arguments, **options)

    paused = SimpleNamespace(search=search, groupindex=compiled.groupindex)
    monkeypatch.setattr(regex, "compile", lambda _: paused)
    assert decode(LOG, pattern=PATTERN) == before
    assert next(pauses, None) is None


@pytest.mark.parametrize("call", [r"(?P<method>\w+) (?P<path>\S+)", r"(?P<route>\w+ \S+)"])
def test_health_checks_are_not_requests(call):
    log = lines("GET /health?x=1 200", "other", "POST /chat 500", "GET /v1/models 200", "POST /live/x 200")
    result = decode(log, pattern=rf"^{call} (?P<status>\d+)")
    assert (result.column("route"), result.ignored, result.notices) == (["/chat", "/live/x"], 3, {})
    assert decode(log, pattern=rf"^{call} (?P<status>\d+)", cuts=range(len(log))) == result


def test_a_route_that_is_no_path_is_never_a_health_check():
    assert decode(lines(f"{NOON} done live ok"), pattern=PATTERN).column("route") == ["live"]
