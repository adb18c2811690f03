"""Another site's page in real Chromium, against a real agent on loopback."""

import json
import os
import sys

import pytest

from tests.support.agent import running_agent
from tests.support.browser import chromium, visiting
from tests.support.processes import eventually, free_port, running
from tests.support.traffic import line

ATTEMPTS = """async ([url, body]) => {
  // A text/plain form sends NAME=VALUE, which can be made valid JSON.
  const name = (body.slice(0, -1) + ',"x":"').replaceAll('"', "&quot;");
  const form = `<form method=post enctype=text/plain action="${url}"><input name="${name}" value='"}'>`;
  const submitted = form + "</form><script>document.forms[0].submit()</script>";
  const frame = (srcdoc, more) =>
    document.body.append(Object.assign(document.createElement("iframe"), {srcdoc}, more));
  frame(submitted);
  frame(submitted, {sandbox: "allow-forms allow-scripts"});  // Origin: null
  navigator.sendBeacon(url, body);
  const post = (options) => fetch(url, {method: "POST", body, ...options}).catch(() => null);
  await post({mode: "no-cors"});
  await post({mode: "no-cors", referrerPolicy: "no-referrer", body: new Blob([body])});
  await post({headers: {"Content-Type": "application/json"}});
}"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def test_another_page_can_neither_post_nor_read(browser, tmp_path):
    (tmp_path / "index.html").write_text("<!doctype html><body>Another site")
    port = free_port()
    site = [sys.executable, "-m", "http.server", "-b", "127.0.0.1", "-d", tmp_path, port]
    with (
        running_agent(tmp_path) as agent,
        running(site, tmp_path / "site.log", f"http://127.0.0.1:{port}"),
        visiting(browser, f"http://127.0.0.1:{port}") as visit,
    ):
        orders = {"/v1/requests": line().strip(), "/v1/advice/veto": json.dumps({"duration": "1h"})}
        for path, body in orders.items():
            visit.page.evaluate(ATTEMPTS, [agent.url + path, body])
        eventually(lambda: agent.metrics().sum("inferslo_refusals_total", reason="web_page") == 12, "all 12")
        assert (agent.report()["requests"], agent.get("/v1/advice").json()["overrides"]) == (0, [])
        read = "(url) => fetch(url).then((reply) => reply.text(), () => null)"
        assert visit.page.evaluate(read, f"{agent.url}/v1/report") is None
        assert all(agent.http.post(path, content=body).is_success for path, body in orders.items())


def test_a_person_opens_a_guarded_page_with_the_token_as_password_and_it_refreshes(browser, tmp_path):
    environment = os.environ | {"INFERSLO_TOKEN": "writer", "INFERSLO_READ_TOKEN": "reader"}
    login = {"username": "anyone", "password": "reader"}
    with (
        running_agent(tmp_path, env=environment) as agent,
        visiting(browser, agent.url, own_clock=True, http_credentials=login) as visit,
    ):
        pushed = line(None, route="/pushed-later")
        agent.http.post("/v1/requests", content=pushed, headers={"Authorization": "Bearer writer"})
        eventually(
            lambda: visit.page.clock.fast_forward(20_000) or "/pushed-later" in visit.text(), "a refresh"
        )
