"""The files that operators copy are accepted by the programs that read them, where those run here."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

from tests.support.agent import INFERSLO
from tests.support.needs import ROOT, conda_program, debian_program
from tests.support.prometheus import promtool

FOLDER = ROOT / "exporters"


def output(*command):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def read(name):
    return yaml.safe_load((FOLDER / name).read_text())


def test_prometheus_accepts_its_configuration_with_the_rules_that_compose_generates(tmp_path):
    (tmp_path / "rules").mkdir()
    shutil.copy(FOLDER / "prometheus.yml", tmp_path)
    (tmp_path / "rules/rules.yml").write_text(
        output(*INFERSLO, "rules", "--config", FOLDER / "inferslo.yaml")
    )
    assert "1 rule files found" in promtool("check", "config", tmp_path / "prometheus.yml")


def test_alertmanager_routes_by_severity():
    amtool = debian_program("amtool", "prometheus-alertmanager")
    route = [amtool, "config", "routes", "test", f"--config.file={FOLDER}/alertmanager.yml"]
    assert [output(*route, f"severity={s}").strip() for s in ("page", "ticket")] == ["pages", "tickets"]
    assert output(*route, "severity=page", "alertname=InfersloBurn").strip() == "advice,pages"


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
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    made = set()
    for _ in range(2):
        subprocess.run(maker["entrypoint"], cwd=tmp_path, env=environment, check=True)
        made.add((tmp_path / "token").read_text().strip())
    assert [len(token) for token in made] == [64]
    for name in ("inferslo", "alertmanager", "grafana"):
        assert ("token", "/run/inferslo") in [(v["source"], v["target"]) for v in services[name]["volumes"]]
        assert "token" in services[name]["depends_on"]
    assert "Usage" in output(*INFERSLO, *services["inferslo"]["command"], "--help")


def test_the_collectors_pipelines_use_only_what_it_defines():
    collector = read("otel-collector.yml")
    for pipeline in collector["service"]["pipelines"].values():
        assert all(name in collector[part] for part, names in pipeline.items() for name in names)
