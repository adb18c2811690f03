"""The chart on a real API server, and the agent on what it renders."""

import base64
import json
import shutil
import time

import pytest
import yaml

from inferslo.config.load import load
from inferslo.exporters import dashboards
from tests.support.agent import running_agent
from tests.support.kubernetes import CHART, api_server, render
from tests.support.needs import ROOT, reference_data
from tests.support.processes import eventually, free_port
from tests.support.prometheus import promtool
from tests.support.traffic import lines

pytestmark = pytest.mark.heavy

CHAT = {"name": "chat", "kind": "latency", "target": "95%", "window": "4w", "limits": {"ttft": "800ms"}}
TIERED = {
    "name": "up",
    "kind": "availability",
    "target": 0.99,
    "window": "month",
    "alerts": [{"long": "90m", "short": "7m", "burn": 10}],
}
EVERYTHING = {
    "config": {
        "service": 'support "{{ bot }}"',
        "objectives": [CHAT, TIERED],
        "limits": {"line_size": 16_777_216},
        "alerting": {"labels": {"team": "ml"}, "external_url": "https://slo.example.com/"},
    },
    "alertsFrom": "rules",
    "secrets": ["pager"],
    "gpu": {"visible": True, "runtimeClassName": ""},
    **{part: {"enabled": True} for part in ("otlpGrpc", "monitor", "prometheusRule", "dashboards")},
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with api_server(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.run("kubectl", "apply", "--server-side", "-f", reference_data("prometheus-operator-crds"))
        cluster.run("kubectl", "wait", "--for=condition=Established", "--timeout=120s", "crd", "--all")
        cluster.run("kubectl", "label", "namespace", "default", "pod-security.kubernetes.io/warn=restricted")
        yield cluster


@pytest.fixture(scope="module")
def example(cluster):
    shutil.copytree(ROOT / "helm", cluster.folder / "charts")
    cluster.run("helm", "dependency", "update", cluster.folder / "charts/example")
    return cluster.folder / "charts/example"


def helm(cluster, *arguments, values=None):
    (cluster.folder / "values.yaml").write_text(yaml.safe_dump(values or {}))
    return cluster.attempt("helm", *arguments, "-f", cluster.folder / "values.yaml")


def deploy(cluster, verb, release, chart, values=None):
    """Install or upgrade within the restricted profile, and return the pod's template."""
    result = helm(cluster, verb, release, chart, values=values)
    assert result.returncode == 0, result.stderr
    assert "PodSecurity" not in result.stderr
    deployments = cluster.get("deployments")["items"]
    (found,) = [
        d for d in deployments if d["metadata"]["annotations"]["meta.helm.sh/release-name"] == release
    ]
    return found["spec"]["template"]


def start_on(cluster, name, folder):
    """Run the agent on a release's configuration, moved to loopback and to the test's folder."""
    text = cluster.get("configmap", name)["data"]["inferslo.yaml"]
    text = text.replace("0.0.0.0:4317", f"127.0.0.1:{free_port()}").replace("/var/log/inferslo", str(folder))
    (folder / "inferslo.yaml").write_text(text.replace("/etc/inferslo/access", str(folder)))
    for key, value in cluster.get("secret", f"{name}-access")["data"].items():
        (folder / key).write_bytes(base64.b64decode(value))
    (folder / "agent").mkdir()
    return running_agent(folder / "agent", "--config", folder / "inferslo.yaml")


def checked_rules(cluster, name, folder):
    spec = cluster.get("prometheusrule", name)["spec"]
    (folder / "rules.yml").write_text(yaml.safe_dump(spec))
    promtool("check", "rules", folder / "rules.yml")
    return [rule for group in spec["groups"] for rule in group["rules"]]


def test_standalone_installs_and_upgrades(cluster, tmp_path):
    before = deploy(cluster, "install", "alone", CHART)
    tokens = cluster.get("secret", "alone-inferslo-access")["data"]
    after = deploy(cluster, "upgrade", "alone", CHART, EVERYTHING)
    assert cluster.get("secret", "alone-inferslo-access")["data"] == tokens
    assert before["metadata"]["annotations"] != after["metadata"]["annotations"]

    service = cluster.get("service", "alone-inferslo")
    monitor = cluster.get("servicemonitor", "alone-inferslo")["spec"]
    assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert monitor["endpoints"][0]["port"] in [port["name"] for port in service["spec"]["ports"]]
    assert service["spec"]["selector"].items() <= after["metadata"]["labels"].items()

    maps = cluster.get("configmaps", "-l", "grafana_dashboard=1")["items"]
    shipped = [json.loads(text) for one in maps for text in one["data"].values()]
    assert {b["uid"]: b for b in shipped} == {
        b["uid"]: b for b in map(json.loads, dashboards.files().values())
    }

    rules = checked_rules(cluster, "alone-inferslo", tmp_path)
    assert {"28d", "month", "90m", "7m"} <= {rule.get("labels", {}).get("window") for rule in rules}
    burn = next(rule for rule in rules if rule.get("alert") == "InfersloBurn")
    assert (burn["labels"]["team"], burn["annotations"]["runbook_url"]) == (
        "ml",
        "https://slo.example.com/runbooks/burn",
    )

    with start_on(cluster, "alone-inferslo", tmp_path) as agent:
        probes = (after["spec"]["containers"][0][kind] for kind in ("livenessProbe", "readinessProbe"))
        assert all(agent.get(probe["httpGet"]["path"]) for probe in probes)
        assert agent.http.get("/metrics").status_code == 401
        reader = (tmp_path / monitor["endpoints"][0]["authorization"]["credentials"]["key"]).read_text()
        agent.http.headers["Authorization"] = f"Bearer {reader}"
        writer = {"Authorization": f"Bearer {(tmp_path / 'token').read_text()}"}
        for headers in ({}, writer):
            agent.http.post("/v1/requests", content=lines(3, time.time(), ttft_ms=5), headers=headers)
        report = agent.report()
    assert report["service"] == EVERYTHING["config"]["service"]
    assert [(o["name"], o["total"]) for o in report["objectives"]] == [("chat", 3), ("up", 3)]

    cluster.run("helm", "uninstall", "alone")
    assert "deletionTimestamp" not in cluster.get("pvc", "alone-inferslo")["metadata"]


def test_the_sidecar_installs_and_upgrades_in_a_users_own_pod(cluster, example, tmp_path):
    before = deploy(cluster, "install", "llm", example)
    own_volume = {"config": {"objectives": [CHAT]}, "state": {"volumeName": "data"}, "alertsFrom": "agent"}
    after = deploy(cluster, "upgrade", "llm", example, {"inferslo": own_volume})
    assert before["metadata"]["annotations"] != after["metadata"]["annotations"]

    (sidecar,) = after["spec"]["initContainers"]
    assert sidecar["restartPolicy"] == "Always"
    assert not {"readinessProbe", "startupProbe"} & sidecar.keys()
    monitor = cluster.get("podmonitor", "llm-inferslo")["spec"]
    assert monitor["selector"]["matchLabels"].items() <= after["metadata"]["labels"].items()
    assert monitor["podMetricsEndpoints"][0]["port"] == sidecar["ports"][0]["name"]
    script = cluster.get("configmap", "llm-inferslo-scripts")["data"]["log-to-file"]
    assert script.split() == (CHART / "files/log-to-file").read_text().split()

    # The agents page for themselves now, so the rules keep only the alert that no agent can send.
    rules = checked_rules(cluster, "llm-inferslo", tmp_path)
    assert {rule["alert"] for rule in rules if "alert" in rule} == {"InfersloAgentGone"}

    with start_on(cluster, "llm-inferslo", tmp_path) as agent:
        agent.http.headers["Authorization"] = f"Bearer {(tmp_path / 'read-token').read_text()}"
        (tmp_path / "server.log").write_text(lines(4, time.time()))
        eventually(lambda: agent.report()["requests"] == 4, "the shared log to be read")


@pytest.mark.parametrize(("secret", "scheme"), [("", "http"), ("issued", "https")])
def test_runbook_links_use_the_agents_scheme(tmp_path, secret, scheme):
    values = {"access": {"tls": {"secretName": secret}}, "prometheusRule": {"enabled": True}}
    groups = render(tmp_path, yaml.safe_dump(values))["PrometheusRule"]["spec"]["groups"]
    links = [
        rule["annotations"]["runbook_url"] for group in groups for rule in group["rules"] if "alert" in rule
    ]
    assert {link.split(":")[0] for link in links} == {scheme}


def test_tls_and_a_secret_of_your_own_reach_the_probes_the_monitor_and_the_server(cluster, example):
    access = {"existingSecret": "mine", "tls": {"secretName": "issued"}}
    pod = deploy(cluster, "install", "tls", example, {"inferslo": {"access": access}})["spec"]
    assert pod["initContainers"][0]["livenessProbe"]["httpGet"]["scheme"] == "HTTPS"
    assert {volume["secret"]["secretName"] for volume in pod["volumes"] if "secret" in volume} == {
        "mine",
        "issued",
    }
    assert pod["containers"][0]["env"][-1]["valueFrom"]["secretKeyRef"] == {"name": "mine", "key": "token"}
    (endpoint,) = cluster.get("podmonitor", "tls-inferslo")["spec"]["podMetricsEndpoints"]
    assert (endpoint["scheme"], endpoint["tlsConfig"]["ca"]["secret"]["name"]) == ("https", "issued")
    assert cluster.attempt("kubectl", "get", "secret", "tls-inferslo-access").returncode


def test_a_sidecar_that_is_to_see_the_gpus_gets_their_runtime_and_its_nodes_name(cluster, example, tmp_path):
    for visible, runtime in ((False, None), (True, "nvidia")):
        values = yaml.safe_dump({"inferslo": {"gpu": {"visible": visible}}})
        pod = render(tmp_path, values, example)["Deployment"]["spec"]["template"]["spec"]
        assert pod.get("runtimeClassName") == runtime
    node = {"name": "NODE_NAME", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}
    assert node in pod["initContainers"][0]["env"]


def test_the_monitor_sends_the_read_token_of_your_own_secret_if_it_has_one(cluster):
    literals = ("--from-literal=token=writer", "--from-literal=read-token=reader")
    cluster.run("kubectl", "create", "secret", "generic", "both", *literals)
    deploy(
        cluster, "install", "own", CHART, {"access": {"existingSecret": "both"}, "monitor": {"enabled": True}}
    )
    (endpoint,) = cluster.get("servicemonitor", "own-inferslo")["spec"]["endpoints"]
    assert endpoint["authorization"]["credentials"] == {"name": "both", "key": "read-token"}


def test_reading_the_nodes_logs_is_valid_but_outside_the_restricted_profile(cluster, example):
    values = {"inferslo": {"nodeLogs": {"enabled": True, "container": "server"}}}
    values["inferslo"]["sharedLogs"] = {"enabled": False}
    result = helm(cluster, "install", "node", example, values=values)
    assert result.returncode == 0, result.stderr
    assert "hostPath" in result.stderr
    assert "/var/log/pod/server/*.log" in cluster.get("configmap", "node-inferslo")["data"]["inferslo.yaml"]


def test_a_configuration_pasted_into_the_values_means_the_same(tmp_path):
    text = """
  service: chat
  listen: 0.0.0.0:9821
  state: /var/lib/inferslo
  access: {hosts: [slo.example]}
  alerting: {no_data: {severity: off}}
  servers: [{url: "http://127.0.0.1:1", hung_after: off}]
  telemetry: {gpu: {enabled: false}}
  objectives:
    - {name: quiet, kind: availability, target: 0.999999, alerts: off, match: {stream: false}}
    - name: planned
      kind: latency
      target: 95%
      limits: {latency: 3s}
      maintenance: [{start: 2026-03-01T00:00:00Z, end: 2026-03-01T01:00:00Z}]
"""
    (tmp_path / "ours.yaml").write_text(text)
    (tmp_path / "theirs.yaml").write_text(
        render(tmp_path, "config:" + text)["ConfigMap"]["data"]["inferslo.yaml"]
    )
    theirs, ours = load(tmp_path / "theirs.yaml"), load(tmp_path / "ours.yaml")
    assert dict(theirs) | {"access": theirs.access.hosts} == dict(ours) | {"access": ours.access.hosts}


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({**EVERYTHING, "config": {"alerting": {"alertmanager": "http://am:9093"}}}, "would page twice"),
        ({**EVERYTHING, "config": {"notifiers": [{"kind": "pagerduty"}]}}, "would page twice"),
        ({"alertsFrom": "rules"}, "nobody would be paged"),
        ({**EVERYTHING, "config": {"objectives": [{**CHAT, "window": 30}]}}, "30 is not a duration"),
        ({"nodeLogs": {"enabled": True}}, "set mode: sidecar"),
        ({"config": {"access": {"token": {"env": "T"}}}}, "set access.existingSecret"),
        ({"mode": "side-car"}, "/mode"),
        ({"monitr": {"enabled": True}}, "monitr"),
    ],
)
def test_values_that_cannot_work_are_refused(cluster, values, words):
    result = helm(cluster, "template", "x", CHART, values=values)
    assert result.returncode == 1
    assert words in result.stderr
