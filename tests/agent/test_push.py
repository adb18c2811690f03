import gzip
import json

import pytest

from tests.support.traffic import NOON, line, lines


def push(agent, body, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return agent.http.post("/v1/requests", content=body, headers=headers)


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        (lines(3, NOON).rstrip(), {}),
        (json.dumps([{"latency_ms": 5}] * 3, indent=2), {}),
        (
            gzip.compress(lines(2, NOON).encode()) + gzip.compress(line().encode()),
            {"content_encoding": "gzip"},
        ),
    ],
)
def test_an_acknowledged_push_is_in_the_ledger(stepped, body, headers):
    agent = stepped()
    assert push(agent, body, **headers).json()["accepted"] == 3
    agent.restart()
    assert agent.report()["requests"] == 3


def test_a_file_that_powershell_saved_can_be_pushed(stepped):
    assert push(stepped(), lines(3, NOON).encode("utf-16")).json()["accepted"] == 3


def test_a_retry_counts_once_for_ten_minutes_across_a_restart(stepped):
    agent = stepped()
    assert push(agent, line(), idempotency_key="k").json()["duplicate"] is False
    agent.restart()
    agent.step(599)
    assert push(agent, line(), idempotency_key="k").json()["duplicate"] is True
    assert agent.report()["requests"] == 1
    agent.step(2)
    assert push(agent, line(), idempotency_key="k").json()["duplicate"] is False


def test_bad_lines_are_named_and_the_rest_stored(stepped):
    agent = stepped()
    reply = push(agent, line() + '{"latency": 12, "prompt": "SECRET"}\n')
    assert (reply.status_code, reply.json()["accepted"], reply.json()["errors"][0]["line"]) == (200, 1, 2)
    assert "SECRET" not in reply.text
    assert push(agent, "{oops", idempotency_key="k").status_code == 400
    assert push(agent, line(), idempotency_key="k").json()["duplicate"] is False


@pytest.mark.parametrize(
    ("body", "headers", "status"),
    [
        (lines(100, NOON), {}, 413),
        (gzip.compress(lines(100, NOON).encode()), {"content_encoding": "gzip"}, 413),
        (gzip.compress(lines(3, NOON).encode())[:-9], {"content_encoding": "gzip"}, 400),
        (line(), {"content_encoding": "br"}, 415),
        (line(), {"origin": "https://example.com"}, 403),
    ],
)
def test_a_refused_push_stores_nothing(stepped, body, headers, status):
    agent = stepped("limits: {body_size: 2KiB}")
    assert push(agent, body, **headers).status_code == status
    assert agent.report()["requests"] == 0


def test_a_push_of_over_a_million_lines_is_refused(stepped):
    reply = push(stepped(), "x\n" * 1_000_001)
    assert (reply.status_code, "send fewer at once" in reply.text) == (413, True)


def test_nothing_is_acknowledged_or_skipped_while_the_ledger_cannot_be_written(stepped):
    agent = stepped()
    agent.step()
    db = agent.engine.ledger._db
    db.execute("PRAGMA query_only = ON")
    agent.append(lines(7, NOON))
    agent.step()
    assert push(agent, line(), idempotency_key="k").status_code == 503
    assert agent.http.get("/readyz").status_code == 503
    assert len(agent.alerts(kind="ledger_unwritable")) == 1

    db.execute("PRAGMA query_only = OFF")
    agent.step()
    assert push(agent, line(), idempotency_key="k").json()["duplicate"] is False
    assert agent.metrics().sum("inferslo_latency_seconds_count") == agent.report()["requests"] == 8
    assert agent.alerts() == []


def test_a_ledger_that_refused_a_push_stays_unready_until_a_write_succeeds(stepped):
    agent = stepped()
    agent.step()
    db = agent.engine.ledger._db
    db.execute("PRAGMA max_page_count = 1")  # As full as it is now.
    assert push(agent, "".join(line(model=f"{'x' * 150}{n}") for n in range(400))).status_code == 503
    agent.step(), agent.step()
    assert (agent.http.get("/readyz").status_code, len(agent.alerts(kind="ledger_unwritable"))) == (503, 1)
    db.execute("PRAGMA max_page_count = 100000")
    agent.step()
    assert (agent.http.get("/readyz").status_code, agent.alerts()) == (200, [])


@pytest.mark.parametrize(
    "body", ['[{"latency_ms":1},{"latency_ms":2}', '[{"latency_ms":1},{"a":"x"y"},{"latency_ms":2}]']
)
def test_a_damaged_array_is_refused_whole_so_that_it_can_be_sent_again(stepped, body):
    agent = stepped()
    assert push(agent, body, idempotency_key="k").status_code == 400
    assert push(agent, json.dumps([{"latency_ms": 1}] * 3), idempotency_key="k").status_code == 200
    assert agent.report()["requests"] == 3
