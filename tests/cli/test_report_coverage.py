"""A report says how much of its window it rests on, and refuses what would leave data out."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from tests.support.traffic import NOON, lines


def test_half_an_hour_of_log_is_not_called_a_month(cli):
    Path("app.log").write_text(lines(330, NOON, 33 * 60))
    text = cli("report", "app.log", "--period", "2026-03").out
    assert "330 requests in 33 min of March 2026, 1 Mar 2026 12:00 to 12:33 UTC" in text
    assert "The data covers 0.1% of the period: 33 min of 31 days." in text
    assert "The data covers 0.1% of the window: 33 min of 30 days." in cli("report", "app.log").out


def test_an_agent_on_a_fresh_state_says_how_little_of_each_window_it_has_seen(stepped):
    hourly = "{name: hourly, kind: availability, target: 99%, window: 1h}"
    agent = stepped(f"objectives: [{hourly}, {{name: monthly, kind: availability, target: 99%}}]")
    agent.append(lines(300, agent.now, 1790))
    agent.step(1799)
    covered = [one["window_covered"] for one in agent.report()["objectives"]]
    assert covered == pytest.approx([1 / 2, 1 / 1440], rel=0.02)
    page = agent.get("/").text
    assert "300 requests in 30 min of the last 30 days" in page
    assert "of the window of monthly: 30 min of 30 days" in page


@pytest.mark.parametrize("command", ["report", "run", "plan"])
def test_a_second_state_is_refused(cli, command):
    result = cli(command, "--state", "a", "--state=b")
    assert (result.code, "--state is given more than once" in result.err) == (2, True)


@pytest.fixture
def store():
    """A server that answers every query with `reply`, and keeps the requests' headers."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            server.headers.append(self.headers)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(
                json.dumps({"status": "success", "data": {"result": []}} | server.reply).encode()
            )

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.headers, server.reply, server.url = [], {}, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        ({"warnings": ["store b: Unavailable, with s3cret"]}, "incomplete (store b: Unavailable, with …)"),
        ({"isPartial": True}, "incomplete, so"),
        ({"warnings": ["PromQL info: metric might not be a counter"]}, "holds nothing"),
    ],
)
def test_a_partial_answer_gives_no_verdict(cli, store, monkeypatch, reply, words):
    store.reply = reply
    monkeypatch.setenv("INFERSLO_PROMETHEUS_TOKEN", "s3cret")
    result = cli("report", "--prometheus", store.url, "--check")
    assert (result.code, result.out, words in result.err) == (2, "", True)


def test_a_tenant_and_a_token_are_sent(cli, store):
    Path("token").write_text("s3cret\n")
    cli("report", "--prometheus", store.url, "--prometheus-tenant", "a|b", "--prometheus-token-file", "token")
    assert (store.headers[0]["X-Scope-OrgID"], store.headers[0]["Authorization"]) == ("a|b", "Bearer s3cret")
    assert "no tenant's name" in cli("report", "--prometheus", store.url, "--prometheus-tenant", "a\nb").err
