"""Spend alerts go through the same notifiers as any other."""

from tests.support.traffic import line

BUDGET = "\nspend: [{name: daily, limit: $10, period: day, thresholds: [50%, 80%]}]"


def test_each_threshold_is_announced_once_and_is_closed_rather_than_resolved(scene):
    scene.run(config=scene.to.config("webhook", "slack") + BUDGET)
    for usd in (5, 1, 2):
        scene.agent.append(line(scene.agent.now, cost_usd=usd))
        scene.agent.step(10)
        scene.deliver()
        scene.run(config=scene.to.config("webhook", "slack") + BUDGET)

    sent = sorted((body["data"]["trigger"], body["type"]) for body in scene.to.webhook.accepted)
    assert sent == [("50%", "alert.firing"), ("50%", "alert.resolved"), ("80%", "alert.firing")]
    messages = str(scene.to.slack.accepted)
    assert "[TICKET] copilot: daily has spent $5, 50% of its $10 a day" in messages
    assert "CLOSED" in messages
    assert "RESOLVED" not in messages
