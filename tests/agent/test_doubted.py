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
