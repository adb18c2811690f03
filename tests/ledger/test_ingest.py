"""The agent and `report` share one pipeline, so one log gives both the same figures and warnings."""

from tests.support.traffic import line, lines

CONFIG = "objectives: [{name: quick, kind: latency, target: 95%, limits: {latency: 1s, ttft: 1s}}]\n"


def test_the_agent_and_a_report_on_its_log_agree(stepped, cli, caplog):
    agent = stepped(CONFIG)
    retried = line(agent.now - 31, call_id="a", status=503, cost_usd=1)
    retried += line(agent.now - 30, call_id="a", cost_usd=2)
    agent.append(lines(20, agent.now - 60, 20, latency_ms=2000) + retried + "{broken\n" + line(agent.now - 5))
    agent.step(0)
    live, warnings = agent.report(), caplog.text
    result = cli("report", agent.log, "--config", agent.folder / "inferslo.yaml", "--format", "json")
    saved = result.json()

    assert (live["requests"], live["rejected_lines"], live["cost"]["usd"]) == (22, 1, 3)
    for key in ("requests", "rejected_lines", "outcomes", "tokens", "deployments"):
        assert saved[key] == live[key], key
    assert saved["cost"]["usd"] == 3
    for (objective,) in (live["objectives"], saved["objectives"]):
        assert (objective["good"], objective["total"]) == (1, 22)  # The retried call took 1.5 s in all.
    for said in (warnings, " ".join(result.err.split())):
        assert "objective quick skipped its ttft limit" in said


def test_a_scrape_writes_nothing(stepped):
    agent = stepped(CONFIG)
    agent.append(lines(5, agent.now - 60, 20))
    agent.step()
    db = agent.engine.ledger._db
    before = db.total_changes
    assert agent.metrics().sum("inferslo_requests_total") == 5
    assert db.total_changes == before
