"""The shipped Alertmanager receiver and Grafana rule, and the `advice` command, against a real agent."""

import time

import httpx
import yaml

from inferslo.units import rfc3339
from tests.support.agent import running_agent
from tests.support.needs import ROOT
from tests.support.processes import eventually
from tests.support.prometheus import alertmanager, prometheus
from tests.support.traffic import lines


def test_a_fleet_page_reaches_the_agent_through_the_shipped_receiver(tmp_path, cli, monkeypatch):
    (tmp_path / "token").write_text("sesame\n")
    monkeypatch.setenv("INFERSLO_TOKEN_FILE", str(tmp_path / "token"))
    with running_agent(tmp_path) as agent:
        agent.http.headers["Authorization"] = "Bearer sesame"
        shipped = (ROOT / "exporters/alertmanager.yml").read_text().replace("http://inferslo:9821", agent.url)
        shipped = shipped.replace("/run/inferslo", str(tmp_path))
        with alertmanager(
            tmp_path, yaml.safe_load(shipped.replace("group_interval: 30s", "group_interval: 1s"))
        ) as url:
            labels = {"alertname": "InfersloBurn", "severity": "page", "service": "inference"}
            alert = {"labels": labels, "startsAt": rfc3339(time.time() - 5)}
            httpx.post(f"{url}/api/v2/alerts", json=[alert]).raise_for_status()
            eventually(lambda: agent.get("/v1/advice").json()["advice"], "the alert to raise advice")
            assert "The outside alert InfersloBurn is firing" in cli("advice", "--agent", agent.url).out

            httpx.post(f"{url}/api/v2/alerts", json=[{**alert, "endsAt": rfc3339(time.time())}])
            eventually(lambda: not agent.get("/v1/advice").json()["diagnosis"], "its resolution")

        forced = cli(
            "advice", "--agent", agent.url, "--force", "cap_output_tokens", "--set", "max_output_tokens=64"
        )
        assert "cap_output_tokens (max_output_tokens 64)" in forced.out
        assert "veto every action" in cli("advice", "--agent", agent.url, "--veto", "all", "--for", "5m").out
        assert cli("advice", "--agent", agent.url, "--force", "nap").code == 2
    assert "no agent answered" in cli("advice", "--agent", agent.url).err


def test_the_grafana_rules_query_passes_its_threshold_when_requests_queue(tmp_path):
    (rule,) = yaml.safe_load((ROOT / "exporters/grafana/alerting.yml").read_text())["groups"][0]["rules"]
    query, threshold = (step["model"] for step in rule["data"])
    (limit,) = threshold["conditions"][0]["evaluator"]["params"]
    with running_agent(tmp_path) as agent, prometheus(tmp_path, [agent.url]) as server:

        def fires():
            agent.http.post("/v1/requests", content=lines(5, time.time(), queue_wait_ms=4000))
            return (server.value(query["expr"]) or 0) > limit

        eventually(fires, "the rule's condition")
