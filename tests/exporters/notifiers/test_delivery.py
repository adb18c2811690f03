"""Retries, outages, restarts and rearranged configurations."""

import sqlite3
import time
from contextlib import closing
from email.utils import formatdate
from itertools import pairwise

import pytest

from inferslo.agent.parts.notifying import Notifiers
from inferslo.exporters.notifiers import backlog
from inferslo.units import DAY, HOUR
from tests.support.agent import running_agent
from tests.support.processes import eventually, free_port
from tests.support.receivers import ROUTING_KEY, SECRETS
from tests.support.traffic import lines

DOWN = (503, "down")


def gaps(service):
    return [after.at - before.at for before, after in pairwise(service.calls)]


def test_a_page_survives_an_hours_outage_and_arrives_with_the_latest_counts(scene):
    scene.run("pagerduty")
    pager = scene.to.pagerduty
    pager.outage = DOWN
    scene.fire()
    scene.deliver(HOUR)
    assert scene.metric("queued") == 1
    assert scene.metric("total", result="failed") == len(pager.calls)
    assert gaps(pager)[0] <= 2.01
    assert all(29.99 <= gap <= 60.01 for gap in gaps(pager)[5:])
    assert len(set(gaps(pager)[5:])) > 10

    scene.fire(summary="900 of 1,000 requests failed")
    pager.outage = None
    scene.deliver(61)
    assert [payload["summary"] for payload in pager.open.values()] == [
        "[PAGE] copilot: /chat: 900 of 1,000 requests failed"
    ]


@pytest.mark.parametrize(
    ("answer", "least", "most"),
    [
        (lambda: (429, "", {"retry-after": "120"}), 120, 120),
        (lambda: (503, "", {"retry-after": formatdate(time.time() + 600, usegmt=True)}), 500, 600),
        (lambda: (429, "", {"retry-after": "soon"}), 1, 2),
        (lambda: (429, "", {"retry-after": "99999999999"}), HOUR, HOUR),
        (lambda: (410, "channel_is_archived"), 300, 300),
        (lambda: (302, "", {"location": "/elsewhere"}), 300, 300),
    ],
)
def test_a_retry_waits_as_long_as_the_answer_asks(scene, answer, least, most):
    scene.run("slack")
    scene.to.slack.script = [answer()]
    scene.fire()
    scene.deliver(2 * HOUR)

    assert scene.to.slack.statuses[1:] == [200]
    assert least - 0.01 <= gaps(scene.to.slack)[0] <= most + 0.01


def test_a_400_is_never_retried_and_holds_up_nothing(scene):
    scene.run("pagerduty")
    scene.to.pagerduty.script = [(400, "invalid event")]
    scene.fire("/a", "/b")
    scene.deliver(HOUR)
    scene.run("pagerduty")
    scene.deliver(HOUR)
    assert scene.to.pagerduty.statuses == [400, 202]


def test_a_message_that_breaks_the_receiver_holds_up_no_other(scene):
    scene.run("webhook")
    scene.to.webhook.judge = lambda call: (500, "") if b"/poison" in call.body else (200, "")
    scene.fire("/poison", "/a", "/b")
    scene.deliver()
    assert [event["data"]["group"]["route"] for event in scene.to.webhook.accepted] == ["/a", "/b"]
    assert scene.metric("queued") == 1


def test_what_began_and_ended_during_an_outage_says_that_it_is_over(scene):
    scene.run("slack", "pagerduty", "webhook", "sentry")
    scene.fire()
    scene.clear(after=600)
    scene.deliver()

    trigger = scene.to.pagerduty.accepted[0]["payload"]
    (message,), (event,), (issue,) = (
        scene.to.slack.accepted,
        scene.to.webhook.accepted,
        scene.to.sentry.accepted,
    )
    for line in (trigger["summary"], message["text"], issue["message"]):
        assert line.startswith("[ALREADY OVER] copilot: The page for availability (route=/chat) burn ended")
        assert "after 10 min" in line
    assert (trigger["severity"], scene.to.pagerduty.actions) == ("info", ["trigger", "resolve"])
    assert (event["type"], event["data"]["missed"]) == ("alert.resolved", True)


def test_an_alert_that_flaps_during_an_outage_keeps_its_order_and_pages_once(scene):
    scene.run("pagerduty", "webhook")
    scene.fire()
    scene.deliver()
    scene.to.pagerduty.outage = scene.to.webhook.outage = DOWN
    for _ in range(3):
        scene.clear()
        scene.fire()
        scene.deliver()
    scene.run("pagerduty", "webhook")
    scene.to.pagerduty.outage = scene.to.webhook.outage = None
    scene.deliver()

    events = scene.to.webhook.accepted
    assert [event["type"][6:] for event in events] == ["firing", *["resolved"] * 3, "firing"]
    assert [event["timestamp"] for event in events] == sorted(event["timestamp"] for event in events)
    assert scene.to.pagerduty.actions == ["trigger", "resolve", "trigger"]
    (payload,) = scene.to.pagerduty.open.values()
    assert payload["custom_details"]["earlier_undelivered_episodes"] == 2


def test_an_alert_that_ends_while_its_start_is_on_the_way_is_resolved(scene):
    scene.run("pagerduty")
    judge = scene.to.pagerduty.judge
    scene.to.pagerduty.judge = lambda call: scene.clear() or judge(call)
    scene.fire()
    scene.deliver()
    assert scene.to.pagerduty.actions == ["trigger", "resolve"]


def test_a_full_queue_drops_only_the_past_and_counts_it(scene, monkeypatch):
    monkeypatch.setattr(backlog, "MAX_PAST", 2)
    scene.run("webhook")
    scene.fire("/told")
    scene.deliver()
    scene.fire("/old", "/page1", "/page2")
    scene.fire("/ticket", severity="ticket")
    scene.clear()
    scene.fire("/open1", "/open2", "/open3")
    scene.deliver()

    routes = [event["data"]["group"]["route"] for event in scene.to.webhook.accepted[1:]]
    assert routes == ["/open1", "/open2", "/open3", "/told", "/page1", "/page2"]
    assert scene.metric("dropped_total", reason="queue_full") == 2


def stored(scene):
    with closing(sqlite3.connect(scene.agent.folder / "state/ledger.sqlite3")) as db:
        return db.execute("SELECT name FROM outbox").fetchall()


def test_a_notification_is_stored_with_its_alert_and_deleted_when_done(scene):
    scene.run("pagerduty")
    scene.agent.parts.loop.step = lambda: 1  # One evaluation a step, and so no later chance to store it.
    scene.fire()
    assert stored(scene) == [("pagerduty",)]
    scene.deliver()
    scene.clear()
    scene.deliver()
    assert stored(scene) == []


def test_alerts_get_out_once_while_the_ledger_cannot_be_written(scene):
    scene.run("webhook")
    db = scene.agent.engine.ledger._db
    db.execute("PRAGMA query_only = ON")
    scene.fire()
    scene.agent.step()
    scene.deliver()
    scene.clear()
    scene.deliver()
    db.execute("PRAGMA query_only = OFF")
    scene.agent.step()
    scene.deliver()
    scene.run("webhook")
    scene.deliver()

    assert [(event["data"]["kind"], event["type"]) for event in scene.to.webhook.accepted] == [
        ("ledger_unwritable", "alert.firing"),
        ("burn", "alert.firing"),
        ("burn", "alert.resolved"),
        ("ledger_unwritable", "alert.resolved"),
    ]
    assert stored(scene) == []


def test_a_renamed_notifier_repeats_nothing_and_an_added_one_hears_of_open_alerts(scene):
    scene.run("pagerduty")
    scene.fire()
    scene.deliver()
    scene.run("slack", "pagerduty, name: on-call, severities: ticket")
    scene.deliver()
    assert (scene.to.pagerduty.actions, len(scene.to.slack.accepted)) == (["trigger"], 1)
    scene.clear()
    scene.deliver()
    assert scene.to.pagerduty.actions == ["trigger", "resolve"]


def test_renaming_the_service_orphans_no_incident(scene):
    scene.run("pagerduty")
    scene.fire()
    scene.deliver()
    scene.run(config=scene.to.config("pagerduty").replace("copilot", "assistant"))
    scene.clear()
    scene.deliver()
    assert (scene.to.pagerduty.actions, scene.to.pagerduty.open) == (["trigger", "resolve"], {})


def test_unnamed_notifiers_keep_their_queues_when_reordered(scene):
    def run(*paths):
        entry = "  - {kind: webhook, signing_secret: {env: SIGNING_SECRET}, url: '%s'}\n"
        scene.run(config="notifiers:\n" + "".join(entry % (scene.to.webhook.url + path) for path in paths))

    run("/up", "/down")
    scene.to.webhook.judge = lambda call: DOWN if call.path == "/down" else (200, "")
    scene.fire()
    scene.deliver()
    del scene.to.webhook.judge
    run("/down", "/up")
    scene.deliver()
    assert [call.path for call in scene.to.webhook.calls if call.status == 200] == ["/up", "/down"]


def test_a_corrected_key_gets_the_page_that_was_refused(scene, monkeypatch):
    monkeypatch.setenv("ROUTING_KEY", "mistyped")
    scene.run("pagerduty")
    scene.fire()
    scene.deliver()
    assert scene.metric("dropped_total", reason="refused") == 1
    monkeypatch.setenv("ROUTING_KEY", ROUTING_KEY)
    scene.run("pagerduty")
    scene.deliver()
    assert scene.to.pagerduty.statuses == [400, 202]


@pytest.mark.parametrize(("away", "actions"), [(DAY, ["trigger", "resolve"]), (8 * DAY, ["trigger"])])
def test_a_removed_notifier_is_reported_and_its_queue_waits_a_week(scene, caplog, away, actions):
    scene.run("pagerduty")
    scene.fire()
    scene.deliver()
    scene.run()
    scene.run()
    assert caplog.text.count("pagerduty is no longer configured, and was still owed 1 notification") == 1
    scene.clear(after=away)
    scene.run("pagerduty")
    scene.deliver()
    assert (scene.to.pagerduty.actions, stored(scene)) == (actions, [])


def test_a_replaced_secret_file_takes_effect_without_a_restart(scene, tmp_path, caplog):
    file = tmp_path / "slack-url"
    file.write_text(f"{scene.to.slack.url}/services/revoked\n")
    scene.run(config="notifiers: [{kind: slack, url: {file: slack-url}}]")
    scene.fire()
    scene.deliver()
    assert "403 (invalid_token); the webhook is no longer valid" in caplog.text
    file.unlink()
    scene.deliver(300)
    assert "cannot read the secret" in caplog.text
    file.write_text(scene.to.environment["SLACK_URL"])
    scene.deliver(61)
    assert scene.to.slack.statuses == [403, 200]


def test_a_hung_receiver_delays_no_other(scene):
    scene.run("slack", "pagerduty")
    notifiers = scene.agent.feature(Notifiers)
    scene.to.slack.answering.clear()
    notifiers.start()
    try:
        scene.fire("/a", severity="ticket")
        assert scene.to.slack.arrived.wait(60)
        scene.fire("/b")
        eventually(lambda: scene.to.pagerduty.open, "the page")
        assert scene.metric("total", receiver="slack") == 0
    finally:
        scene.to.slack.answering.set()
        notifiers.stop()


def test_a_page_survives_kill_9_and_no_secret_is_written_anywhere(scene, tmp_path, monkeypatch):
    to = scene.to
    (tmp_path / "c.yaml").write_text(to.config("slack", "pagerduty", "webhook", "sentry"))
    (tmp_path / "r.log").write_text(lines(50, time.time(), status=500))
    monkeypatch.setenv("SLACK_URL", f"http://127.0.0.1:{free_port()}/services/{SECRETS[0]}")
    to.pagerduty.outage = to.webhook.outage = to.sentry.outage = (500, " ".join(SECRETS))
    arguments = (tmp_path, "--config", tmp_path / "c.yaml", tmp_path / "r.log")
    with running_agent(*arguments) as agent:
        eventually(lambda: (tmp_path / "agent.log").read_text().count("cannot notify") == 4, "four failures")
        written = [agent.metrics().text.encode()]
        agent.process.kill()
        agent.process.wait()
    written += [file.read_bytes() for file in (tmp_path / "state").iterdir()]
    to.pagerduty.outage = None
    with running_agent(*arguments) as agent:
        eventually(lambda: to.pagerduty.open, "the page")

    assert to.pagerduty.actions == ["trigger"]
    written.append((tmp_path / "agent.log").read_bytes())
    assert not [secret for secret in SECRETS if secret.encode() in b"".join(written)]
