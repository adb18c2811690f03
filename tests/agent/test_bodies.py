"""What a careless client can hold: slow, many and unpacking bodies."""

import asyncio
import gzip
import threading
import tracemalloc
import zlib

import grpc
import httpx
import pytest
from fastapi import HTTPException
from hypothesis import given, settings
from hypothesis import strategies as st

from inferslo.agent.http import bodies
from inferslo.agent.http.app import build_app
from inferslo.agent.http.otlp import OtlpReceiver
from inferslo.collector.inflating import DamagedError, inflate, inflated_size
from inferslo.collector.otlp import grpc_server
from tests.support.otlp import CHAT, EXPORT, JSON, PROTOBUF, body, export_over_grpc, post, span
from tests.support.processes import eventually, free_port
from tests.support.traffic import line

MIB = 2**20


def refusals(agent, reason):
    return agent.metrics().sum("inferslo_refusals_total", reason=reason)


def field(number, content):
    """Return a protobuf field, with its length in four bytes."""
    size = [len(content) >> shift & 0x7F | 0x80 * (shift < 21) for shift in (0, 7, 14, 21)]
    return bytes([number << 3 | 2, *size]) + content


@settings(max_examples=50, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.binary(max_size=40), st.sampled_from([1, 2**16, 70_001])), max_size=3),
    st.booleans(),
)
def test_joined_members_unpack_whole_and_a_cut_one_is_damage(members, deflate):
    plain = [text * times for text, times in members]
    packed = b"".join(zlib.compress(one) if deflate else gzip.compress(one, len(one) % 2) for one in plain)
    assert (inflate(packed), inflated_size(packed, 2**30)) == (b"".join(plain), sum(map(len, plain)))
    if packed:
        with pytest.raises(DamagedError):
            inflated_size(packed[:-1], 2**30)


def test_a_bomb_is_refused_without_being_held(stepped):
    agent, bomb = stepped(), gzip.compress(bytes(40 * MIB), 1) * 4
    tracemalloc.start()
    reply = agent.http.post("/v1/requests", content=bomb, headers={"Content-Encoding": "gzip"})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (reply.status_code, "limits.body_size" in reply.text) == (413, True)
    assert peak < 8 * MIB


@pytest.mark.parametrize(
    ("content", "content_type"),
    [
        (field(1, field(2, b"\x12\x00" * 300_000)), PROTOBUF),
        (field(1, field(2, b"\x12\x00" * 50_001)), PROTOBUF),
        (b'{"resourceSpans":[' + b"{}," * 1_000_000 + b"{}]}", JSON),
    ],
)
def test_an_export_of_countless_empty_parts_is_too_large(stepped, content, content_type):
    reply = post(stepped(), content, content_type)
    assert (reply.status_code, b"send smaller batches" in reply.content) == (413, True)


def test_large_exports_are_still_read_though_a_character_is_cut(stepped):
    agent = stepped()
    cut = body([span(CHAT | {"gen_ai.prompt": "é" * 400_000 + "\ud83d"})]).replace(b"a span", b"a \xff")
    whole = body([span(CHAT | {"gen_ai.prompt": ["x" * 500_000], "n": 0.5}), span(CHAT)], PROTOBUF)
    assert (post(agent, cut).status_code, post(agent, whole, PROTOBUF).status_code) == (200, 200)
    assert (post(agent, whole[:-9], PROTOBUF).status_code, agent.report()["requests"]) == (400, 3)


def test_a_stalled_large_body_keeps_out_only_other_large_ones_and_not_for_long(stepped, monkeypatch):
    monkeypatch.setattr(bodies, "WAIT_SECONDS", 0.05)
    agent, large = stepped(), line(prompt="x" * 2 * MIB)

    async def scene():
        started, transport = asyncio.Event(), httpx.ASGITransport(build_app(agent.engine))

        async def stalling(pause):
            started.set()
            while True:
                yield b" "
                await asyncio.sleep(pause)

        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as http:

            async def push(content, **headers):
                return await http.post("/v1/requests", content=content, headers=headers)

            whole = {"Content-Length": str(32 * MIB)}
            holder = asyncio.create_task(push(stalling(60), **whole))
            await started.wait()
            busy, small = await push(large), await push(line())
            assert (busy.status_code, busy.headers["retry-after"], small.status_code) == (503, "2", 200)
            holder.cancel()
            monkeypatch.setattr(bodies, "PATIENCE_SECONDS", 0.2)
            assert (await push(stalling(0.01), **whole)).status_code == 408
            assert (await push(stalling(60), **{"Content-Length": str(33 * MIB)})).status_code == 413
            monkeypatch.undo()
            many = await asyncio.gather(*(push(large) for _ in range(4)))
            assert {reply.status_code for reply in many} == {200}

    asyncio.run(scene())
    assert (refusals(agent, "busy"), refusals(agent, "too_slow"), agent.report()["requests"]) == (1, 1, 5)


def test_a_body_does_not_wait_for_ever_to_be_decoded(monkeypatch):
    monkeypatch.setattr(bodies, "PATIENCE_SECONDS", 0.01)
    budget = bodies.BodyBudget(MIB, lambda reason: None)
    first, second, third = (bodies.Reservation(budget) for _ in range(3))

    async def scene():
        await asyncio.gather(first.take_decoding_slot(), second.take_decoding_slot())
        with pytest.raises(HTTPException, match="503"):
            await third.take_decoding_slot()
        first.release()
        await third.take_decoding_slot()

    asyncio.run(scene())


def test_a_stalled_grpc_call_is_cut_off_and_others_are_asked_to_retry(stepped, monkeypatch):
    monkeypatch.setattr(grpc_server, "WAIT_SECONDS", 0.01)
    monkeypatch.setattr(grpc_server, "PATIENCE_SECONDS", 1)
    address, done = f"127.0.0.1:{free_port()}", threading.Event()
    agent = stepped(f"otlp: {{grpc_listen: '{address}'}}")
    agent.feature(OtlpReceiver).start()
    try:
        with grpc.insecure_channel(address) as channel:
            stalled = channel.stream_unary(EXPORT).future(iter(done.wait, True))
            eventually(lambda: export_over_grpc(channel, b"") == "UNAVAILABLE", "a refusal", 10)
            assert stalled.code().name == "CANCELLED"
            eventually(lambda: export_over_grpc(channel, b"") == "OK", "the next export")
    finally:
        done.set()
        agent.feature(OtlpReceiver).stop()
    assert refusals(agent, "busy") and refusals(agent, "too_slow") == 1
