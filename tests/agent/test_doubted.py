"""A log whose lines cannot be told from requests, in the running agent."""

import re

from tests.support.decoding import jsonl

NOON = 1772366400
CONFIG = "sources:\n  - path: requests.log\n"


def traffic(at, status=200):
    step = {"ts": at, "level": "info", "msg": "rerank", "status": "ok", "duration_ms": 30}
    return jsonl(
        *[step, {"ts": at, "msg": "request", "route": "/chat", "status": status, "latency_ms": 900}] * 50
    )


def test_it_is_never_met_and_the_ticket_has_the_where_that_settles_it(stepped):
    agent = stepped(CONFIG, now=NOON)
    agent.append(traffic(NOON))
    agent.step(10)
    assert {objective["state"] for objective in agent.report()["objectives"]} == {"unmeasurable"}
    (alert,) = agent.alerts()
    assert (alert["kind"], alert["severity"]) == ("lines_in_doubt", "ticket")

    where = re.search(r"`(where: .*?)`", alert["summary"])[1]
    agent.reload(f"{CONFIG}    {where}\n")
    agent.append(traffic(NOON + 10))
    agent.step(10)
    assert (agent.report()["requests"], agent.alerts()) == (150, [])


def test_an_outage_among_such_lines_still_pages(stepped):
    agent = stepped(CONFIG, now=NOON)
    agent.append(traffic(NOON, status=500))
    agent.step(10)
    assert "page" in {alert["severity"] for alert in agent.alerts()}


def test_lines_that_are_pushed_one_at_a_time_are_doubted_too(stepped):
    agent = stepped(now=NOON)
    for line in traffic(NOON).splitlines()[:14]:
        agent.http.post("/v1/requests", content=line).raise_for_status()
    agent.step(10)
    (alert,) = agent.alerts()
    assert (alert["kind"], "msg!=rerank" in alert["summary"]) == ("lines_in_doubt", True)


def test_pushed_requests_that_differ_among_themselves_are_not(stepped):
    agent = stepped(now=NOON)
    kinds = [
        {"route": "/chat", "status": 200, "latency_ms": 900, "model": "m", "region": "eu"},
        {"route": "/embed", "status": 200, "latency_ms": 9},
        {"status": "ok", "latency_ms": 9, "output_tokens": 5, "app": "batch"},
    ]
    for record in kinds * 8:
        agent.http.post("/v1/requests", content=jsonl(record)).raise_for_status()
    agent.step(10)
    assert (agent.report()["requests"], agent.alerts()) == (24, [])
