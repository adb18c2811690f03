"""A canary in every secret and in prompts, through failure and success, turns up in no output."""

import base64
import gzip
import json
import os
import re
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import get_args

import pytest
from pydantic import BaseModel

from inferslo.config.schema import Config
from inferslo.config.secrets import Secret
from tests.support.agent import running_agent
from tests.support.otlp import CHAT, body, post, span
from tests.support.processes import eventually
from tests.support.traffic import line, lines

# Each peer has a path of its own, and may see only the canaries that bear its name.
CONFIG = """
access: {token: {env: TOKEN}, read_token: {file: read-token}}
sources: [requests.log]
alerting:
  alertmanager: [{env: MANAGER}, "http://u:canary_am@HOST/am"]
notifiers:
  - {kind: slack, url: {env: SLACK}}
  - {kind: pagerduty, url: "http://u:canary_pd@HOST/pd?key=canary_pd", routing_key: {env: PD}}
  - {kind: webhook, url: {env: HOOK}, signing_secret: {env: SIGNING}}
  - {kind: sentry, dsn: {env: DSN}}
traces: {endpoint: "http://u:canary_otlp@HOST/otlp?key=canary_otlp", headers: {x-key: {env: OTLP}}}
telemetry:
  interval: 1s
  gpu: {dcgm_url: "http://u:canary_dcgm@HOST/dcgm?key=canary_dcgm", dcgm_token: {env: DCGM}}
servers:
  - {url: "http://u:canary_server@HOST/server?key=canary_server", token: {env: SERVER}, interval: 1s}
probes:
  - {url: "http://HOST/probe/v1?key=canary_probe", key: {env: PROBE}, prompt: canary_probe, interval: 1s}
  - {name: plain, url: "http://u:canary_plain@HOST/plain", body: canary_plain, interval: 1s}
"""
ENVIRONMENT = {
    "TOKEN": "canary_token",
    "MANAGER": "http://u:canary_manager@HOST/manager/canary_manager",
    "SLACK": "http://HOST/slack/canary_slack",
    "PD": "canary_pd",
    "HOOK": "http://u:canary_hook@HOST/hook?key=canary_hook",
    "SIGNING": "canary_signing_of_a_fair_length_0123456789",
    "DSN": "http://canary_sentry@HOST/sentry/7",
    "OTLP": "canary_otlp",
    "OTEL_EXPORTER_OTLP_HEADERS": "x-other=canary_otlp,canary_malformed",
    "DCGM": "canary_dcgm",
    "SERVER": "canary_server",
    "PROBE": "canary_probe",
}
PEERS = {"am", "manager", "slack", "pd", "hook", "sentry", "otlp", "dcgm", "server", "probe", "plain"}
PROMPT = "canary_prompt"


def canaries(text):
    """Return their names, those in base64 too, as Basic credentials are."""
    text = text if isinstance(text, bytes) else text.encode()
    for word in re.findall(rb"dTpj[\w+/]+", text):
        text += base64.b64decode(word[: len(word) // 4 * 4])
    return {name.decode() for name in re.findall(rb"canary_([a-z]*)", text, re.IGNORECASE)}


class Peer(BaseHTTPRequestHandler):
    """Its first answer to each is not HTTP, and its second an error. Both quote all that it was sent."""

    def do_POST(self):
        content = self.rfile.read(int(self.headers.get("content-length", 0)))
        content = gzip.decompress(content) if content[:2] == b"\x1f\x8b" else content
        calls = self.server.calls.setdefault(re.match(r"/(\w+)", self.path)[1], [])
        calls.append(content)
        quoted = ascii([self.path, self.headers.items(), content])
        if len(calls) == 1:
            self.wfile.write(f"{quoted}\r\n\r\n".encode())
            return
        reply = {"error": {"message": quoted}} if len(calls) == 2 else {"choices": [{"text": quoted}]}
        self.send_response(500 if len(calls) == 2 else 200, quoted[:200])
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_GET = do_POST  # noqa: N815

    def log_message(self, *_):
        pass


@contextmanager
def peers(folder, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Peer) as server:
        server.calls, address = {}, f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        (folder / "inferslo.yaml").write_text(CONFIG.replace("HOST", address))
        (folder / "read-token").write_text("canary_reader")
        for name, value in ENVIRONMENT.items():
            monkeypatch.setenv(name, value.replace("HOST", address))
        yield server.calls
        server.shutdown()


def test_every_secret_of_the_configuration_has_a_canary():
    def secret_keys(annotation, key=None):
        if annotation is Secret:
            yield key
        elif isinstance(annotation, type) and issubclass(annotation, BaseModel):
            for name, field in annotation.model_fields.items():
                yield from secret_keys(field.annotation, name)
        for argument in get_args(annotation):
            yield from secret_keys(argument, key)

    planted = re.findall(r"(\w+): \[?\{(?:[\w-]+: \{)?(?:env|file):", CONFIG.replace("access: {", ""))
    assert set(secret_keys(Config)) == set(planted)


def test_nothing_private_is_in_any_output_of_a_running_agent(tmp_path, monkeypatch, cli):
    def traffic():
        private = {"prompt": PROMPT, "messages": [{"content": PROMPT}], "route": f"/chat?key={PROMPT}"}
        failing = lines(100, time.time(), status=500, error=f"failed on {PROMPT}", **private)
        return failing + f'{{"prompt": "{PROMPT}\n{PROMPT}\n' + line(latency_ms=PROMPT, ttft_ms={PROMPT: 1})

    (tmp_path / "requests.log").write_text(traffic())
    config, state, shown = ("--config", tmp_path / "inferslo.yaml"), tmp_path / "agent/state", {}
    state.parent.mkdir()
    with peers(tmp_path, monkeypatch) as calls:
        with running_agent(state.parent, *config) as agent:
            paths = agent.http.get("/openapi.json", auth=("", "canary_reader")).json()["paths"]
            alert = {"labels": {"alertname": "Outside"}, "annotations": {"summary": PROMPT}}
            bodies = (traffic(), PROMPT, f'["{PROMPT}', json.dumps({"alerts": [alert]}))
            for token in ("canary_wrong", "canary_token"):
                agent.http.headers["Authorization"] = f"Bearer {token}"
                for path in (path for path in paths if "post" in paths[path]):
                    shown[path, token] = "".join(agent.http.post(path, content=one).text for one in bodies)
                failed = span(
                    CHAT | {"gen_ai.prompt": PROMPT}, name=PROMPT, status={"code": 2, "message": PROMPT}
                )
                shown["span", token] = post(agent, body([failed])).text

            def all_tried():
                agent.http.post("/v1/requests", content=line(time.time(), status=500, error=PROMPT))
                for path in (path for path in paths if "get" in paths[path]):
                    reply = agent.get(path.replace("{kind}", "burn"))
                    shown[path] = {*shown.get(path, ()), *canaries(f"{reply.headers}{reply.text}")}
                return all(len(calls.get(peer, ())) >= 3 for peer in PEERS)

            eventually(all_tried, "every peer to fail twice and then answer")
            assert agent.alerts(kind="burn")
        for peer, contents in calls.items():
            assert canaries(b" ".join(contents)) <= {peer}, peer
        calls.clear()
        commands = [("check", "--notify", *config)] * 2 + [("rules", *config), ("inspect", "requests.log")]
        commands += [("backtest", *config), ("report", *config)]
        commands += [("report", "--state", state, "--format", kind) for kind in ("json", "html", "csv")]
        for index, command in enumerate(commands):
            result = cli(*command)
            assert result.out, result.err
            shown[index, command[0]] = result.out + result.err
    shown |= {path.name: path.read_bytes() for path in state.parent.rglob("*") if path.is_file()}
    found = {place: text if isinstance(text, set) else canaries(text) for place, text in shown.items()}
    assert not {place: names for place, names in found.items() if names}


def test_the_password_in_a_prometheus_url_is_not_quoted(tmp_path, monkeypatch, cli):
    with peers(tmp_path, monkeypatch):
        results = [cli("report", "--prometheus", os.environ["HOOK"]) for _ in range(3)]
    assert [(result.code, canaries(result.out + result.err)) for result in results] == [(2, set())] * 3


@pytest.mark.parametrize(
    "spoil",
    [
        lambda value: f"{value}\n{value}",
        lambda value: value.replace("http://", "htp:/"),
        lambda value: value.replace("HOST", "[127.0.0.1:canary_port"),
    ],
    ids=["two lines", "no URL", "no address"],
)
def test_a_secret_that_is_malformed_or_misplaced_is_not_quoted(tmp_path, monkeypatch, cli, spoil):
    with peers(tmp_path, monkeypatch):
        for name, value in ENVIRONMENT.items():
            monkeypatch.setenv(name, spoil(value))
        results = [cli("check", "--config", "inferslo.yaml")]
    assert "warning" in results[0].err
    inline = re.sub(r"\{env: \w+\}", "canary_inline", CONFIG)
    expanded = ("env: sk-canary_named", "file: 'http://HOST/canary_named'")
    for text in (spoil(CONFIG), inline, *(re.sub(r"env: \w+", each, CONFIG) for each in expanded)):
        for entry in re.findall(r"^\w.*\n(?: .*\n)*", text, re.MULTILINE):
            (tmp_path / "inferslo.yaml").write_text(entry.replace("HOST", "127.0.0.1"))
            results.append(cli("check", "--config", "inferslo.yaml"))
    results.append(cli("run", "--alertmanager", "htp:/u:canary_flag@HOST"))
    results.append(cli("advice", "--agent", "htp:/u:canary_flag@HOST"))
    assert not [result for result in results if canaries(result.out + result.err)]
