"""Who may read an agent that runs on what the chart renders."""

import base64

import pytest

from tests.support.kubernetes import render
from tests.support.traffic import line

pytestmark = pytest.mark.heavy

MONITORED = "monitor: {enabled: true}\n"
ANNOTATED = "podAnnotations: {prometheus.io/scrape: 'true'}\n"


def start(stepped, folder, objects, secret=None):
    """Return an agent with the release's configuration and Secret, and that Secret."""
    secret = secret or {k: base64.b64decode(v).decode() for k, v in objects["Secret"]["data"].items()}
    for key, value in secret.items():
        (folder / key).write_text(value)
    agent = stepped(
        objects["ConfigMap"]["data"]["inferslo.yaml"].replace("/etc/inferslo/access", str(folder))
    )
    agent.step()
    return agent, secret


def scrape(agent, objects, secret):
    """Send what the operator would for the release's monitor."""
    spec = (objects.get("ServiceMonitor") or objects["PodMonitor"])["spec"]
    (endpoint,) = spec.get("endpoints") or spec["podMetricsEndpoints"]
    headers = {"Authorization": f"Bearer {secret[endpoint['authorization']['credentials']['key']]}"}
    pushed = agent.http.post("/v1/requests", content=line(), headers=headers)
    return agent.http.get("/metrics", headers=headers).status_code, pushed.status_code


@pytest.mark.parametrize("mode", ["standalone", "sidecar"])
def test_by_default_only_the_probes_are_open_and_the_monitor_can_only_read(stepped, tmp_path, mode):
    objects = render(tmp_path, f"{MONITORED}mode: {mode}\nsharedLogs: {{enabled: false}}")
    agent, secret = start(stepped, tmp_path, objects)
    assert {agent.http.get(path).status_code for path in ("/", "/metrics", "/v1/report")} == {401}
    assert {agent.http.get(path).status_code for path in ("/healthz", "/readyz")} == {200}
    assert scrape(agent, objects, secret) == (200, 401)
    assert agent.http.get("/", auth=("me", secret["read-token"])).status_code == 200
    again = render(tmp_path, "")["Secret"]["data"]
    assert len({*again.values(), *objects["Secret"]["data"].values()}) == 4


@pytest.mark.parametrize(
    ("key", "secret", "push"),
    [("''", {"token": "writer"}, 200), ("read-token", {"token": "writer", "read-token": "reader"}, 401)],
)
def test_a_secret_of_your_own_need_hold_no_read_token(stepped, tmp_path, key, secret, push):
    objects = render(
        tmp_path, f"access: {{existingSecret: mine}}\nmonitor: {{enabled: true, tokenKey: {key}}}"
    )
    agent, _ = start(stepped, tmp_path, objects, secret)
    assert (agent.http.get("/metrics").status_code, scrape(agent, objects, secret)) == (401, (200, push))


@pytest.mark.parametrize(
    ("values", "metrics", "report"),
    [
        ("", 200, 401),
        (MONITORED, 401, 401),
        ("access: {protectReads: true}", 401, 401),
        ("access: {protectReads: false}", 200, 200),
    ],
)
def test_the_scrape_annotation_opens_no_more_than_it_needs(stepped, tmp_path, values, metrics, report):
    agent, _ = start(stepped, tmp_path, render(tmp_path, ANNOTATED + values))
    answers = [agent.http.get(path).status_code for path in ("/metrics", "/v1/report", "/")]
    assert answers == [metrics, report, report]
    assert agent.http.post("/v1/requests", content=line()).status_code == 401
