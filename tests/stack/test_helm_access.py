"""Who may read an agent that runs on what the chart renders."""

import base64

import pytest

from tests.support.kubernetes import CHART, Cluster, render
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


def test_an_annotation_that_would_scrape_in_vain_is_refused_until_reads_are_opened(stepped, tmp_path):
    (tmp_path / "annotated.yaml").write_text(ANNOTATED)
    refused = Cluster(tmp_path).attempt("helm", "template", "x", CHART, "-f", tmp_path / "annotated.yaml")
    assert (refused.returncode, "cannot carry a token" in refused.stderr) == (1, True)
    assert "Deployment" in render(tmp_path, ANNOTATED + "monitor: {tokenKey: read-token}")

    agent, _ = start(stepped, tmp_path, render(tmp_path, ANNOTATED + "access: {protectReads: false}"))
    assert agent.http.get("/metrics").status_code == 200
    assert agent.http.post("/v1/requests", content=line()).status_code == 401
