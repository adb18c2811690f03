"""What Alertmanagers are told through their outages."""

import time
from contextlib import ExitStack, closing

import pytest

from inferslo.units import MINUTE, rfc3339
from tests.support.receivers import Service

DOWN = (503, "down")


@pytest.fixture
def cluster(scene):
    """Start the agent with so many instances."""

    def start(count):
        instances = [stack.enter_context(closing(Service(scene.to.slack.clock))) for _ in range(count)]
        urls = [one.url for one in instances]
        scene.run(config=f"alerting: {{no_data: {{severity: off}}, alertmanager: {urls}}}\nadvice: off")
        return instances

    with ExitStack() as stack:
        yield start


def restart(scene):
    scene.run(config=(scene.agent.folder / "inferslo.yaml").read_text())


def firing(body):
    return [alert for alert in body if alert["endsAt"] > rfc3339(time.time())]


def missed(instance):
    return [alert for body in instance.accepted for alert in firing(body) if "missed" in alert["labels"]]


def test_an_open_alert_is_renewed_with_its_latest_counts_and_its_end_is_repeated_for_a_time(scene, cluster):
    (instance,) = cluster(1)
    scene.fire()
    scene.deliver(10)
    scene.fire(summary="50 of 200 requests failed")
    scene.deliver(85)
    assert [call.at - instance.calls[0].at for call in instance.calls] == [0, 30, 60, 90]
    (renewed,) = firing(instance.accepted[-1])
    assert "50 of 200" in renewed["annotations"]["summary"]
    assert scene.metric("queued") == 0

    scene.clear()
    scene.deliver(20 * MINUTE)
    assert [firing(body) for body in instance.accepted[4:]] == [[]] * 10
    assert scene.agent.engine.ledger.outbox.read() == {}


@pytest.mark.parametrize("restarts", [False, True])
def test_a_page_that_flapped_during_an_outage_fires_once_afterwards(scene, cluster, restarts):
    (instance,) = cluster(1)
    instance.outage = DOWN
    for _ in range(3):
        scene.fire()
        scene.deliver(5)
        scene.clear(after=20 * MINUTE)
    if restarts:
        scene.agent.step(48 * 60 * MINUTE)
        restart(scene)
    instance.outage = None
    scene.deliver(4)
    ((late,),) = map(firing, instance.accepted)
    assert late["labels"].items() >= {"severity": "page", "route": "/chat", "missed": "true"}.items()
    assert late["annotations"]["summary"].startswith("[ALREADY OVER] The page for availability")
    assert late["annotations"]["earlier_undelivered_episodes"] == "2"
    assert late["endsAt"] > rfc3339(time.time() + 5 * MINUTE)

    scene.fire()
    scene.deliver(1)
    assert [alert["labels"].get("missed") for alert in firing(instance.accepted[-1])] == [None, "true"]


@pytest.mark.parametrize(
    ("up_before", "down", "up_after", "is_missed"),
    [(5, 0, 0, False), (5, 40, 0, True), (0, 40, 10, True), (0, 40, 70, False), (70, 40, 0, False)],
)
def test_a_page_is_missed_if_an_outage_left_no_time_to_pass_it_on(
    scene, cluster, up_before, down, up_after, is_missed
):
    (instance,) = cluster(1)
    scene.fire()
    for instance.outage, seconds in ((None, up_before), (DOWN, down), (None, up_after)):
        if seconds:
            scene.deliver(seconds)
    scene.clear()
    restart(scene)
    instance.outage = None
    scene.deliver(5)
    assert bool(missed(instance)) == is_missed


@pytest.mark.parametrize("back_after", [0, 10 * MINUTE])
def test_an_instance_that_returns_does_not_page_again_for_what_its_peer_delivered(scene, cluster, back_after):
    away, peer = cluster(2)
    away.outage = DOWN
    scene.fire()
    scene.deliver(5)
    scene.clear()
    if back_after:
        scene.deliver(1)
        scene.agent.step()
        assert scene.agent.engine.ledger.outbox.read() == {}
        scene.agent.step(back_after)
    restart(scene)
    away.outage = None
    scene.deliver(5)
    assert (len(firing(peer.accepted[0])), missed(peer), missed(away)) == (1, [], [])


def test_a_missed_page_that_comes_back_to_the_agent_raises_no_advice(stepped):
    labels = {"alertname": "InfersloBurn", "severity": "page", "missed": "true"}
    reply = stepped().http.post("/v1/webhook", json={"alerts": [{"status": "firing", "labels": labels}]})
    assert reply.json() == {"accepted": 0, "ignored": 1}
