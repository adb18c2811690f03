"""Sentry's events. tests/stack/test_bugsink.py reads them back from a real server."""

import logging
import subprocess
import sys
import threading

import pytest

from inferslo.agent.main import opened
from inferslo.agent.parts.sentry import SentryReporter
from inferslo.agent.protocols import Service
from inferslo.config.load import load, with_flags
from tests.support.receivers import SENTRY_KEY
from tests.support.traffic import lines

PROMPT = "my-private-prompt"


def fail(scene, count, **fields):
    scene.agent.append(lines(count, scene.agent.now, **fields))
    scene.agent.step()
    scene.deliver()


def parse(prompt):
    try:
        raise KeyError(prompt)
    except KeyError as error:
        raise ValueError(f"cannot parse {prompt}") from error


def test_failures_make_one_issue_for_each_cause_route_and_model(scene):
    scene.run("sentry, severities: [], environment: staging")
    now = scene.agent.now
    scene.agent.append(
        lines(5, now, status=504, request_id="r1")
        + lines(3, now, status=504, model="big")
        + lines(1, now, status=500, error="CUDA out of memory", route="/embed")
        + "".join(lines(9, now, status=status) for status in (200, 400, 499))
        + lines(9, now - 600, status=503)
    )
    fail(scene, 0)

    events = {event["message"]: event for event in scene.to.sentry.accepted}
    assert sorted(events) == [
        "Requests ran out of memory: route /embed, model m (1 request)",
        "Requests timed out: route /chat, model big (3 requests)",
        "Requests timed out: route /chat, model m (5 requests)",
    ]
    assert len({tuple(event["fingerprint"]) for event in events.values()}) == 3
    event = events["Requests timed out: route /chat, model m (5 requests)"]
    assert event["tags"] == {"cause": "timeout", "route": "/chat", "model": "m", "service": "copilot"}
    assert (event["extra"]["example_request_id"], event["environment"]) == ("r1", "staging")
    call = scene.to.sentry.calls[0]
    assert call.path == "/api/7/envelope/"
    assert f"sentry_key={SENTRY_KEY}" in call.headers["x-sentry-auth"]


def test_an_issue_gets_one_event_an_interval_and_every_failure_is_counted(scene):
    scene.run("sentry, severities: [], interval: 2m")
    for _ in range(9):
        fail(scene, 10, status=500)

    events = scene.to.sentry.accepted
    assert [event["extra"]["count"] for event in events] == [10, 40, 40]
    assert len({tuple(event["fingerprint"]) for event in events}) == 1


def test_an_alert_is_an_event_and_its_end_is_not(scene):
    scene.run("sentry, failed_requests: false")
    for _ in range(2):
        scene.fire()
        fail(scene, 1, status=500, route="/x")
        scene.clear()
        scene.deliver()

    first, second = scene.to.sentry.accepted
    assert (first["message"], first["level"]) == ("[PAGE] copilot: /chat: 9 of 100 requests failed", "error")
    assert first["extra"]["Runbook"] == "https://slo.example/runbooks/burn"
    assert (first["fingerprint"] == second["fingerprint"], first["event_id"] == second["event_id"]) == (
        True,
        False,
    )
    assert (scene.metric("total", result="sent"), scene.metric("queued")) == (2, 0)


@pytest.mark.parametrize(
    ("answer", "wait"),
    [
        ((429, ""), 60),
        ((429, "", {"x-sentry-rate-limits": "900:transaction:key, 200:default;error:org"}), 200),
        ((200, "", {"x-sentry-rate-limits": "90::key"}), 90),
    ],
)
def test_rate_limits_are_kept_and_lose_nothing(scene, answer, wait):
    scene.run("sentry")
    scene.to.sentry.script = [answer]
    scene.fire("/a", "/b")
    scene.deliver(300)

    first, second, *_ = scene.to.sentry.calls
    assert second.at - first.at == pytest.approx(wait, abs=0.01)
    assert len(scene.to.sentry.accepted) == 2


def test_a_tunnel_is_told_the_dsn(scene):
    scene.run(f"sentry, url: '{scene.to.webhook.url}/tunnel'")
    scene.fire()
    scene.deliver()
    (call,) = scene.to.webhook.calls
    assert scene.to.environment["DSN"].encode() in call.body.splitlines()[0]
    assert (call.path, scene.to.sentry.calls) == ("/tunnel", [])


def test_an_unexpected_error_is_reported_without_its_message_or_variables(scene):
    scene.run("sentry")
    with scene.agent.engine.log_errors("reading"):
        parse(PROMPT)
    scene.agent.engine.errors.clear()
    scene.agent.step()
    assert PROMPT not in str(scene.agent.engine.ledger.outbox.read())
    scene.run("sentry")
    scene.deliver()

    (call,) = scene.to.sentry.calls
    cause, error = call.json()["exception"]["values"]
    assert (cause["type"], error["type"], error["mechanism"]["handled"]) == ("KeyError", "ValueError", True)
    assert error["stacktrace"]["frames"][-1]["function"] == "parse"
    assert PROMPT.encode() not in call.body


def test_a_dead_thread_and_a_failed_route_are_reported(scene, monkeypatch):
    deaths = []
    monkeypatch.setattr(threading, "excepthook", deaths.append)
    scene.run("sentry")
    faults = scene.agent.feature(SentryReporter)
    faults.start()
    thread = threading.Thread(target=parse, args=[PROMPT], name="loop")
    thread.start()
    thread.join()
    logging.getLogger("uvicorn.error").error("Exception in ASGI application", exc_info=deaths[0].exc_value)
    faults.stop()
    scene.deliver()

    reported = [(event["tags"]["part"], event["level"]) for event in scene.to.sentry.accepted]
    assert reported == [("loop", "fatal"), ("http", "error")]
    assert threading.excepthook == deaths.append


def test_a_crash_is_sent_before_the_agent_exits_or_else_after_its_restart(scene, tmp_path, monkeypatch):
    class Broken(Service):
        def stop(self):
            pass

        def start(self):
            parse(PROMPT)

    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("gc.freeze", lambda: None)
    (tmp_path / "c.yaml").write_text(scene.to.config("sentry"))
    config = with_flags(load(tmp_path / "c.yaml"), listen="127.0.0.1:0", state=tmp_path / "state")
    scene.to.sentry.script = [(429, "")]
    with pytest.raises(ValueError, match="cannot parse"), opened(config) as server:
        services = server.agent.engine.parts.services
        services.insert([type(service) for service in services].index(SentryReporter) + 1, Broken())
        server.run()
    scene.run("sentry")
    scene.deliver()

    (event,) = scene.to.sentry.accepted
    assert scene.to.sentry.statuses == [429, 200]
    assert (event["tags"]["part"], event["level"]) == ("main", "fatal")


def test_the_sdk_is_imported_only_if_sentry_is_configured(scene, tmp_path):
    (tmp_path / "c.yaml").write_text(scene.to.config("slack", "pagerduty", "webhook") + "listen: ':0'")
    script = (
        "import sys, pathlib, inferslo.agent.main as s, inferslo.config.load as c\n"
        "with s.opened(c.load(pathlib.Path('c.yaml'))): print('sentry_sdk' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "False\n"
