"""Container runtimes' files, and the prefixes of commands that print logs."""

import json
import random

import pytest

from tests.support.decoding import decode
from tests.support.server_logs import MARKER, NOON, cri, docker, lines, prefixed

NANO = "2026-03-01T12:00:09.000000000Z"
runtimes = pytest.mark.parametrize("wrap", [cri, docker])


def request(number, prompt=MARKER):
    return lines(json.dumps({"output_tokens": number, "model": "模型", "prompt": prompt}, ensure_ascii=False))


def interleaved(wrap, chance):
    """Return twelve requests, the odd ones on standard error, with their parts shuffled together."""
    streams = [
        wrap("".join(map(request, range(first, 13, 2))), chance.choice([7, 16, 40]), name).splitlines(True)
        for first, name in ((1, "stderr"), (2, "stdout"))
    ]
    turns = [stream for stream in streams for _ in stream]
    chance.shuffle(turns)
    return b"".join(stream.pop(0) for stream in turns)


@runtimes
@pytest.mark.parametrize("seed", range(4))
def test_split_lines_of_both_streams_are_joined_across_restarts(wrap, seed):
    chance = random.Random(seed)
    data = interleaved(wrap, chance)
    whole = decode(data)
    assert sorted(whole.column("output_tokens")) == list(range(1, 13))
    assert (set(whole.column("model")), whole.rejected) == ({"模型"}, {})
    resumed = decode(data, cuts=chance.sample(range(len(data)), 150), restart=True)
    assert resumed == whole
    assert MARKER.encode()[:5] not in b"".join(resumed.states)


@runtimes
def test_a_line_whose_parts_pass_the_limit_is_rejected_once(wrap):
    data = wrap(request(1) + request(2, "x" * 5000) + request(3), 100)
    result = decode(data, limits={"line_size": "1024"})
    assert (result.column("output_tokens"), result.rejected) == ([1, 3], {"too_long": 1})
    assert decode(data, limits={"line_size": "1024"}, cuts=range(0, len(data), 77), restart=True) == result


def test_a_fragment_that_is_never_finished_still_counts():
    unfinished = cri(request(1), stream="stderr").replace(b" F ", b" P ")
    assert decode(unfinished).column("output_tokens") == [1]
    data = unfinished + cri(request(2) * 1500)
    result = decode(data)
    assert result.column("output_tokens").index(1) == 1000
    assert decode(data, cuts=range(0, len(data), 20_000), restart=True) == result


@runtimes
def test_damage_to_the_wrapper_costs_only_that_line(wrap):
    line = wrap(request(1))
    result = decode(line[-30:] + line + line[:25] + b"\n" + line)
    assert result.column("output_tokens") == [1, 1]
    assert (result.rejected.total(), result.rejected["invalid_wrapper"]) == (2, 1)


@pytest.mark.parametrize(
    ("wrapper", "prefix", "ts"),
    [
        ("cri", "2026-03-01T13:00:09.5+01:00 stderr F:x ", NOON + 9.5),
        ("compose", "llm-1  | ", None),
        ("compose", "llm  | ", None),
        ("compose", "\x1b[36mllm-1  | \x1b[0m", None),
        ("compose", "\x1b[36mapp_llm_1  |\x1b[0m ", None),
        ("compose", f"llm-1  | {NANO} ", NOON + 9),
        ("timestamps", f"{NANO} ", NOON + 9),
        ("journal", "2026-03-01T12:00:09+0000 gpu1 llm[7]: ", NOON + 9),
        ("journal", "Mar  1 12:00:09 gpu1 llm[7]: ", None),
    ],
)
@pytest.mark.parametrize("preamble", [b"", b" Container app-llm-1  Created\nAttaching to llm-1\n"])
def test_a_prefix_is_taken_off_and_its_time_stands_in(wrapper, prefix, ts, preamble):
    data = preamble + prefixed(prefix, "\nstatus=ok latency_ms=5\n")
    result = decode(data)
    assert (result.detected.wrapper, result.column("ts"), result.rejected) == (wrapper, [ts], {})
    assert decode(data, cuts=range(len(data)), restart=True) == result


def test_a_table_with_bars_is_not_taken_for_compose():
    result = decode("id     | status | latency_ms\nreq-1  | ok | 5\n")
    assert (result.detected.wrapper, result.column("request_id"), len(result.requests)) == (None, [None], 1)
