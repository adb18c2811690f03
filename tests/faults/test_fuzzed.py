"""The fuzzer's targets without the fuzzer: on their seeds, on seeded changes, and on what once broke them."""

import importlib
import json
import random
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fuzz import TARGETS
from fuzz.mutations import mutated
from inferslo.collector.contract import Decoded
from inferslo.collector.framing import bulk
from inferslo.collector.framing.lines import Lines
from tests.support.capped import SOAK
from tests.support.decoding import decode
from tests.support.server_logs import SAMPLES, docker

FOUND = [
    ("configuration", b"a: !!bool x\nb: !!int ''\nc: !!timestamp x"),
    ("configuration", b"objectives: &a [*a]"),
    ("configuration", b'service: "\\UFFFFFFFF"'),
    ("configuration", b"objectives: [{name: a, kind: availability, target: 1e999999999}]"),
    ("configuration", b"objectives: [{name: a, kind: availability, target: 1e-400}]"),
    ("configuration", b"state: ~no-such-user/a"),
    ("configuration", b"# nothing\n"),
    ("gauges", b"vllm:kv_cache_usage_perc 1e300"),
    ("gauges", b'vllm:num_requests_running 1 x{engine="0"} 8'),
    ("logs", b"\0\0\0" + docker('status,route\nok,"a\n') + b"not wrapped\n" * 40),
    ("logs", b'\0\0\0[{"a":1},\nstatus\n' + b'"ok\n200\n' * 20),
    ("logs", Path(__file__).with_name("five_formats.fuzz").read_bytes()),
    ("periods", b"\x022011-12-30"),
    ("smi", b"index, memory.total [MiB]\n0, 1e208\n"),
    ("values", b"\2ms\n." + b"9" * 400),
]


@pytest.mark.parametrize(("name", "data"), FOUND)
def test_what_was_found(name, data):
    importlib.import_module(f"fuzz.{name}").check(data)


@pytest.mark.parametrize("name", TARGETS)
def test_changed_seeds_keep_the_targets_promises(name):
    target = importlib.import_module(f"fuzz.{name}")
    seeds = list(target.seeds())
    examples = (8 if name == "reports" else 40) * (50 if SOAK else 1)

    @settings(max_examples=examples, deadline=None, derandomize=True, database=None)
    @given(st.sampled_from(range(len(seeds))), st.lists(st.integers(0, 2**32), max_size=4))
    def run(number, changes):
        data = seeds[number]
        for change in changes:
            data = mutated(data, random.Random(change), seeds)
        target.check(data)

    run()


TEXTS = st.text('ab"\\[]{}é😀\n', max_size=60)
VALUES = st.recursive(
    TEXTS | st.integers(0, 9),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from('ab"['), inner),
    max_leaves=8,
)


def is_abridgement(short, whole):
    if isinstance(whole, dict):
        return short.keys() == whole.keys() and all(is_abridgement(short[key], whole[key]) for key in whole)
    if len(json.dumps(whole)) <= 64:
        return short == whole
    return short in ([], whole) if isinstance(whole, list) else len(short) <= len(whole) + 4


@settings(max_examples=5000 if SOAK else 80, deadline=None, derandomize=True, database=None)
@given(VALUES, st.integers(5, 300), st.booleans())
def test_abridging_leaves_valid_json_and_every_short_value(value, step, escaped):
    record = {"a": value, "long": [0] * 800, "b": value, "z": 1}
    line = json.dumps(record, ensure_ascii=escaped).encode()
    with patch.multiple(bulk, LONG_BYTES=len(line) - 1, _END_BYTES=32, _STEP_BYTES=step):
        before, short, after = bulk.abridged(Lines.of([b"1", line, b"2"], range(3)), 100, Decoded()).texts
    assert (before, after) == ("1", "2")
    assert json.loads(short)["long"] == [] and is_abridgement(json.loads(short), record)


@pytest.mark.parametrize("name", [name for name, sample in SAMPLES.items() if sample.text.startswith("{")])
def test_a_servers_json_reads_the_same_with_an_embedding_in_it(name):
    first, *rest = SAMPLES[name].text.splitlines(keepends=True)
    last = '{"embedding":[' + "0.25," * 250_000 + "1]," + rest[-1][1:]
    assert decode("".join([first, *rest[:-1], last])) == decode(SAMPLES[name].text)
