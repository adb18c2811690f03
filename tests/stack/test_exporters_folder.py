"""The files that operators copy are accepted by the programs that read them, where those run here."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.agent import INFERSLO, running_agent
from tests.support.needs import ROOT, conda_program, debian_program
from tests.support.processes import eventually
from tests.support.prometheus import prometheus, promtool

FOLDER = ROOT / "exporters"


def output(*command):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def read(name):
    return yaml.safe_load((FOLDER / name).read_text())


def make_tokens(service, folder):
    """Run the Compose service that makes the tokens, and return what it printed."""
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    return subprocess.check_output(service["entrypoint"], cwd=folder, env=environment, text=True)


def test_composes_prometheus_and_its_printed_password_read_an_agent_that_no_one_else_can(tmp_path):
    services = read("compose.yaml")["services"]
    printed = make_tokens(services["token"], tmp_path)
    assert (tmp_path / "token").read_text() not in printed

    def moved(value):
        return json.loads(json.dumps(value).replace("/run/inferslo", str(tmp_path)))

    environment = os.environ | moved(services["inferslo"]["environment"])
    with running_agent(tmp_path, "--config", FOLDER / "inferslo.yaml", env=environment) as agent:
        assert agent.http.get("/metrics").status_code == 401
        assert agent.http.get("/", auth=("me", printed.split()[-1])).status_code == 200
        (job,) = moved(read("prometheus.yml")["scrape_configs"])
        job["static_configs"] = [{"targets": [agent.url.removeprefix("http://")]}]
        with prometheus(tmp_path, [], scrape_configs=[job]) as server:
            eventually(lambda: server.value("up") == 1, "a scrape")


def test_prometheus_accepts_its_configuration_with_the_rules_that_compose_generates(tmp_path):
    (tmp_path / "rules").mkdir()
    (tmp_path / "read-token").write_text("reader")
    shipped = (FOLDER / "prometheus.yml").read_text()
    (tmp_path / "prometheus.yml").write_text(shipped.replace("/run/inferslo", str(tmp_path)))
    (tmp_path / "rules/rules.yml").write_text(
        output(*INFERSLO, "rules", "--config", FOLDER / "inferslo.yaml")
    )
    assert "1 rule files found" in promtool("check", "config", tmp_path / "prometheus.yml")


def test_alertmanager_routes_by_severity():
    amtool = debian_program("amtool", "prometheus-alertmanager")
    route = [amtool, "config", "routes", "test", f"--config.file={FOLDER}/alertmanager.yml"]
    assert [output(*route, f"severity={s}").strip() for s in ("page", "ticket")] == ["pages", "tickets"]
    assert output(*route, "severity=page", "alertname=InfersloBurn").strip() == "advice,pages"


@pytest.mark.heavy
def test_compose_mounts_files_that_exist_and_publishes_on_loopback(tmp_path):
    compose = conda_program("docker-compose", "compose", "docker-compose")
    services = json.loads(output(compose, "-f", FOLDER / "compose.yaml", "config", "--format", "json"))[
        "services"
    ]
    mounts = {
        v["target"]: v["source"] for s in services.values() for v in s["volumes"] if v["type"] == "bind"
    }
    assert all((FOLDER / source).exists() for source in mounts.values())
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", ())} == {
        "127.0.0.1"
    }
    assert mounts[read("grafana/dashboards.yml")["providers"][0]["options"]["path"]] == str(
        ROOT / "dashboards"
    )
    assert read("grafana/datasources.yml")["datasources"][0]["url"] == "http://prometheus:9090"
    maker = services["token"]
    made = set()
    for _ in range(2):
        make_tokens(maker, tmp_path)
        made |= {(tmp_path / name).read_text().strip() for name in ("token", "read-token")}
    assert [len(token) for token in made] == [64, 64]
    for name in ("inferslo", "prometheus", "alertmanager", "grafana"):
        assert ("token", "/run/inferslo") in [(v["source"], v["target"]) for v in services[name]["volumes"]]
        assert "token" in services[name]["depends_on"]
    assert "Usage" in output(*INFERSLO, *services["inferslo"]["command"], "--help")


def test_the_collectors_pipelines_use_only_what_it_defines():
    collector = read("otel-collector.yml")
    for pipeline in collector["service"]["pipelines"].values():
        assert all(name in collector[part] for part, names in pipeline.items() for name in names)
