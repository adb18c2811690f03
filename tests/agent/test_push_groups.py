"""Pushes that wait together share a commit, and each is treated as if it had come alone."""

import asyncio
import json

import httpx
from hypothesis import given, settings
from hypothesis import strategies as st

from inferslo.collector.pushes import PushDecoder
from inferslo.config.schema import Config
from inferslo.records import NO_STATUS
from inferslo.units import HOUR, rfc3339
from tests.support.traffic import NOON, line, lines


def push_together(agent, bodies, keys=None):
    """Hold the lock until all have arrived. The first is a push of nothing, which keeps the writer busy."""

    async def scene():
        transport = httpx.ASGITransport(agent.http.app, raise_app_exceptions=False)
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as http:
            with agent.engine.lock:
                pushes = []
                for body, key in zip(["", *bodies], ["", *(keys or [""] * len(bodies))], strict=True):
                    sending = http.post("/v1/requests", content=body, headers={"Idempotency-Key": key})
                    pushes.append(asyncio.create_task(sending))
                    await asyncio.sleep(0.002 if len(pushes) > 1 else 0.05)
                assert not any(one.done() for one in pushes)
            return (await asyncio.gather(*pushes))[1:]

    return asyncio.run(scene())


def test_waiting_pushes_share_a_commit_and_are_all_on_disk(stepped):
    agent, statements = stepped(), []
    agent.engine.ledger._db.set_trace_callback(statements.append)
    replies = push_together(agent, [line(NOON, tenant=f"t{n}") for n in range(20)] + [lines(3, NOON)])
    assert [reply.json()["accepted"] for reply in replies] == [1] * 20 + [3]
    assert 1 <= statements.count("COMMIT") <= 3
    assert agent.metrics().sum("inferslo_pushes_total", result="stored") == 22
    agent.restart()
    assert agent.report()["requests"] == 23


def test_each_push_of_a_group_gets_the_reply_that_it_would_get_alone(stepped):
    attempt = line(NOON, call_id="c")
    bodies = [line(), line(latency_ms="soon"), line(), "{oops", "latency_ms=5 status=ok", line() + "{\n"]
    bodies += [
        line(route="/healthz"),
        '[{"latency_ms":1}',
        line(status=500),
        attempt,
        attempt,
        line(),
        line(),
    ]
    keys = ["a", "b", "a", "c", "c", "", "", "", "", "", "", "", ""]
    agent = stepped()
    together = [(reply.status_code, reply.json()) for reply in push_together(agent, bodies, keys)]
    counted = agent.report()
    agent.step(HOUR)  # The keys expire.
    alone = [
        agent.http.post("/v1/requests", content=body, headers={"Idempotency-Key": key})
        for body, key in zip(bodies, keys, strict=True)
    ]
    assert together == [(reply.status_code, reply.json()) for reply in alone]
    assert [number for number, (_, reply) in enumerate(together) if reply["duplicate"]] == [2, 10]
    assert counted["requests"] == sum(reply["accepted"] for _, reply in together if not reply["duplicate"])


def test_a_push_that_breaks_recording_fails_alone(stepped, monkeypatch):
    agent = stepped()
    record = agent.engine.record

    def record_or_fail(delivery):
        record(delivery)
        if any("poison" in batch.label("model").values for batch in delivery.decoded.batches):
            raise RuntimeError

    monkeypatch.setattr(agent.engine, "record", record_or_fail)
    replies = push_together(agent, [line(), line(model="poison", tenant="t"), line()], ["a", "b", "c"])
    assert [reply.status_code for reply in replies] == [200, 500, 200]
    assert agent.metrics().sum("inferslo_latency_seconds_count") == agent.report()["requests"] == 2


def test_no_push_of_a_group_is_acknowledged_when_the_commit_fails(stepped):
    agent = stepped()
    agent.step()
    db = agent.engine.ledger._db
    db.execute("PRAGMA query_only = ON")
    assert {reply.status_code for reply in push_together(agent, [line()] * 3, "abc")} == {503}
    agent.step()
    db.execute("PRAGMA query_only = OFF")
    agent.step()
    assert not any(reply.json()["duplicate"] for reply in push_together(agent, [line()] * 3, "abc"))
    assert agent.report()["requests"] == 3


def test_one_senders_history_from_a_clock_that_is_ahead_moves_no_other_push(stepped):
    agent = stepped()
    push_together(agent, [line(NOON, status=500), lines(60, NOON + 2 * HOUR, HOUR), line(NOON, status=500)])
    agent.step()
    assert agent.get("/v1/report?from=5m").json()["outcomes"]["error"] == 2


def test_lines_that_are_decoded_twice_are_not_taken_for_repeats():
    decoder = PushDecoder(Config().push, Config().limits)
    bodies = [line(request_id=f"r{n}", msg="done", latency_ms=5 if n else "soon").encode() for n in range(30)]
    decoder.decode_alike(bodies)
    assert decoder._sample.lines == len(bodies)


FIELDS = {
    "ts": [rfc3339(NOON), NOON, "yesterday", None],
    "status": ["ok", 500, "timeout", "started", "", "-", None],
    "latency_ms": [5, "7", -1, "soon"],
    "route": ["/chat", "/healthz"],
    "error": ["out of memory", None],
    "msg": ["request done", "cache warmed", line(), "latency_ms=1\nlatency_ms=2"],
    "usage": [{"prompt_tokens": 3}, {"prompt_tokens": None}],
    "records": [[], [{"latency_ms": 1}] * 2],
}
GROUPS = st.sets(st.sampled_from(list(FIELDS)), min_size=1, max_size=4).flatmap(
    lambda keys: st.lists(
        st.fixed_dictionaries({key: st.sampled_from(FIELDS[key]) for key in sorted(keys)}),
        min_size=2,
        max_size=6,
    )
)


def what_counts(parts):
    rows = [
        (batch.request(row), NO_STATUS in batch.blind() and bool(batch.blind()[NO_STATUS][row]))
        for part in parts
        for batch in part.batches
        for row in range(len(batch))
    ]
    return rows, [one for part in parts for one in part.rejections], sum(part.ignored for part in parts)


def is_trusted(parts):
    return any(batch.names_only_failures for part in parts for batch in part.batches)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(GROUPS)
def test_lines_that_share_a_decoder_are_read_as_they_are_alone(records):
    config, bodies = Config(), [json.dumps(record).encode() for record in records]
    together = PushDecoder(config.push, config.limits).decode_alike(bodies)
    alone = [PushDecoder(config.push, config.limits).decode(body) for body in bodies]
    for index, parts in together.items():
        assert what_counts(parts) == what_counts(alone[index])
        assert not is_trusted(parts) or any(map(is_trusted, alone))
