"""100,000 distinct routes fold into `other`, and every total stays exact."""

from tests.support.traffic import NOON, line

ROUTES = 100_000
CONFIG = "objectives: [{name: each, kind: availability, target: 99%, group_by: [route]}]"


def test_totals_are_exact_in_the_agent_and_in_a_report(stepped, cli):
    good, bad = (line(NOON, route="/taskROUTE", status=status, input_tokens=3) for status in ("ok", "error"))
    agent = stepped(CONFIG)
    agent.append("".join((good if n % 100 else bad).replace("ROUTE", str(n)) for n in range(ROUTES)))
    agent.step()

    metrics = agent.metrics()
    assert metrics.sum("inferslo_requests_total") == ROUTES
    assert metrics.sum("inferslo_requests_total", route="other") == ROUTES - 500
    assert metrics.sum("inferslo_input_tokens_total") == 3 * ROUTES
    assert metrics.sum("inferslo_latency_seconds_count") == 0.99 * ROUTES
    from_file = cli("report", agent.log, "--config", agent.folder / "inferslo.yaml", "--format", "json")
    for report in (agent.report(), from_file.json()):
        (objective,) = report["objectives"]
        assert (report["requests"], report["tokens"]["input"]) == (ROUTES, 3 * ROUTES)
        assert (objective["good"], objective["total"]) == (0.99 * ROUTES, ROUTES)
        assert sum(group["total"] for group in objective["groups"]) == ROUTES
        assert len(objective["groups"]) == 501
