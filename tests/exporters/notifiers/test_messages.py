"""What each receiver is sent."""

import json
import re

import pytest

from tests.support.needs import ROOT
from tests.support.receivers import SIGNING_SECRET, texts
from tests.support.traffic import lines

MARKUP = "<!channel> <@U1> <https://x.example|log in> *b* @here & :fire:\n"


def words(message):
    return "\n".join(text["text"] for block in message["blocks"] for text in texts(block))


def test_real_failures_page_with_counts_and_links_and_resolve(scene):
    scene.run("slack", "pagerduty")
    scene.agent.append(lines(80, scene.agent.now) + lines(20, scene.agent.now, status=500))
    scene.agent.step()
    scene.deliver()

    (message,), (event,) = scene.to.slack.accepted, scene.to.pagerduty.accepted
    for line in (message["text"], event["payload"]["summary"]):
        assert line.startswith("[PAGE] copilot: availability is burning")
        assert "20 of 100 requests failed" in line
    assert "burn rate: 200" in words(message)
    assert "<https://slo.example/runbooks/burn|Runbook> · <https://slo.example/|Status>" in words(message)
    assert event["payload"]["severity"] == "critical"
    assert event["payload"]["custom_details"]["bad"] == "20"
    assert event["links"][0] == {"href": "https://slo.example/runbooks/burn", "text": "Runbook"}

    for _ in range(15):
        scene.agent.append(lines(500, scene.agent.now, 60))
        scene.agent.step(60)
    scene.deliver()
    assert "[RESOLVED] copilot: availability burn" in words(scene.to.slack.accepted[1])
    assert scene.to.pagerduty.actions == ["trigger", "resolve"]
    assert not scene.to.pagerduty.open


def test_routing_by_severity(scene):
    scene.run("pagerduty", "slack", "webhook, severities: ticket")
    scene.fire("/a", severity="ticket")
    scene.fire("/b", severity="page")
    scene.deliver()

    assert [event["payload"]["group"] for event in scene.to.pagerduty.accepted] == ["availability route=/b"]
    assert [event["data"]["group"] for event in scene.to.webhook.accepted] == [{"route": "/a"}]
    assert re.findall(r"\[(\w+)] copilot", words(scene.to.slack.accepted[0])) == ["PAGE", "TICKET"]


@pytest.mark.parametrize("alerts", [1, 3, 20])
def test_a_routes_name_stays_text_in_slack(scene, alerts):
    scene.run("slack")
    scene.fire(*(f"{MARKUP}{n}" for n in range(alerts)), details={MARKUP: MARKUP})
    scene.deliver()

    (message,) = scene.to.slack.accepted
    objects = [text for block in message["blocks"] for text in texts(block)]
    plain = [text for text in objects if text["type"] == "plain_text" and text["emoji"] is False]
    assert not re.search("[<>\n]", "".join([message["text"], *(text["text"] for text in plain)]))
    assert "&lt;!channel&gt;" in words(message)
    assert (message["mrkdwn"], message["parse"]) == (False, "none")
    links = "<https://slo.example/runbooks/burn|Runbook> · <https://slo.example/|Status>"
    assert {text["text"] for text in objects if text not in plain} == {links}


def test_a_routes_name_cannot_reorder_or_break_pagerdutys_headings(scene):
    scene.run("pagerduty")
    scene.fire("/a\u202e\nb")
    scene.deliver()

    payload = scene.to.pagerduty.accepted[0]["payload"]
    assert (payload["summary"] + payload["group"]).isprintable()


@pytest.mark.parametrize("letter", ["&", "😀", "x"])
def test_long_text_is_cut_to_each_services_limits(scene, letter):
    scene.run("slack", "pagerduty", "sentry")
    scene.fire(letter * 200, summary=letter * 9000, details={f"d{n}": letter * 30_000 for n in range(60)})
    scene.deliver()

    assert (scene.to.slack.statuses, scene.to.pagerduty.statuses) == ([200], [202])
    assert not re.search("&(?!amp;)", words(scene.to.slack.accepted[0]))
    assert max(map(len, scene.to.sentry.accepted[0]["tags"].values())) <= 200


def test_a_burst_of_500_alerts_is_one_slack_message_and_so_is_its_end(scene):
    scene.run("slack")
    scene.fire(*(f"/r{n}" for n in range(499)), severity="ticket")
    scene.fire("/urgent")
    scene.deliver(1)
    scene.clear()
    scene.deliver(2)

    start, end = scene.to.slack.accepted
    assert (start["text"], end["text"]) == ("[1 PAGE, 499 TICKETS] copilot", "[500 RESOLVED] copilot")
    assert words(start).splitlines()[1].startswith("[PAGE] /urgent")
    assert "And 490 more" in words(start)


def test_a_trickle_of_alerts_slows_to_two_slack_messages_a_minute(scene):
    scene.run("slack")
    for number in range(60):
        scene.fire(f"/r{number}")
        scene.deliver(1)
    scene.deliver()

    assert set(scene.to.slack.statuses) == {200}
    assert len(scene.to.slack.accepted) <= 5 + 120 / 30
    assert scene.metric("queued") == 0


def test_a_burst_keeps_under_pagerdutys_rate_limit(scene):
    scene.run("pagerduty")
    scene.fire(*(f"/r{n}" for n in range(130)))
    scene.deliver(80)

    assert scene.to.pagerduty.statuses == [202] * 130
    assert len(scene.to.pagerduty.open) == 130


@pytest.fixture
def documented():
    """Return the page's code blocks by language."""
    return dict(re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/notifiers.md").read_text(), re.DOTALL))


def test_the_documented_example_verifies_a_webhook(scene, documented):
    example = {}
    exec(documented["python"], example)
    scene.run("webhook")
    scene.fire("/é")
    scene.deliver()

    (call,) = scene.to.webhook.calls
    assert example["is_genuine"](SIGNING_SECRET, call.headers, call.body)
    assert not example["is_genuine"](SIGNING_SECRET, call.headers, call.body + b" ")
    assert not example["is_genuine"]("whsec_b3RoZXI=", call.headers, call.body)
    later = str(int(call.headers["webhook-timestamp"]) + 1)
    assert not example["is_genuine"](SIGNING_SECRET, {**call.headers, "webhook-timestamp": later}, call.body)


def test_a_webhooks_body_is_as_documented_and_its_id_is_stable(scene, documented):
    scene.run("webhook")
    scene.to.webhook.script = [(500, "")]
    scene.fire()
    scene.deliver(0)
    scene.run("webhook")
    scene.deliver()
    scene.clear()
    scene.deliver()

    failed, firing, resolved = (call.json() for call in scene.to.webhook.calls)
    assert failed == firing
    assert [call.headers["webhook-id"] for call in scene.to.webhook.calls[1:]] == [
        firing["id"],
        resolved["id"],
    ]
    assert firing["id"] != resolved["id"]
    assert firing["data"]["episode_id"] == resolved["data"]["episode_id"]
    assert (firing["type"], resolved["type"]) == ("alert.firing", "alert.resolved")
    assert (resolved["timestamp"], resolved["data"]["missed"]) == (resolved["data"]["ended_at"], False)
    shown = json.loads(documented["json"])
    assert (shown.keys(), shown["data"].keys()) == (firing.keys(), firing["data"].keys())
