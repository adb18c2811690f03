"""Real nginx, logging as collector/nginx.yaml says to, in front of a small backend."""

import re
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from tests.support.agent import running_agent
from tests.support.needs import ROOT, debian_program
from tests.support.processes import eventually, free_port, running
from tests.support.server_logs import MARKER

INGRESS = (
    '$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent "$http_referer" '
    '"$http_user_agent" $request_length $request_time [llm] [] $upstream_addr $upstream_response_length '
    "$upstream_response_time $upstream_status $request_id"
)
NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{}}
http {{
  {temporary}
  {timed}
  log_format ingress '{ingress}';
  access_log timed.log timed; access_log combined.log combined; access_log ingress.log ingress;
  server {{
    listen 127.0.0.1:{port};
    location = /healthz {{ return 200; }}
    location = /v1/dead {{ proxy_pass http://127.0.0.1:{nobody}; }}
    location = /v1/stuck {{ proxy_pass http://127.0.0.1:{backend}; proxy_read_timeout 300ms; }}
    location / {{ proxy_pass http://127.0.0.1:{backend}; }}
  }}
}}
"""
OUTCOMES = {"ok": 3, "timeout": 1, "oom": 0, "overloaded": 1, "error": 1, "cancelled": 1, "invalid": 1}


@contextmanager
def backend():
    ended = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            ended.wait(60 if self.path in ("/v1/stuck", "/v1/slow") else 0.2)
            with suppress(OSError):
                self.send_response(int(self.headers.get("X-Answer", 200)))
                self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield server.server_port
        finally:
            ended.set()
            server.shutdown()


def send_traffic(url):
    """Return how long the successful calls took."""
    took = []
    with httpx.Client(base_url=url, auth=(MARKER, MARKER), timeout=60) as http:
        for thread in (1, 2, 3):
            start = time.monotonic()
            http.post(f"/v1/threads/{thread}/runs?key={MARKER}", headers={"User-Agent": 'a "b" 9.999'})
            took.append(time.monotonic() - start)
        assert [http.post("/v1/chat", headers={"X-Answer": code}).status_code for code in ("429", "400")] == [
            429,
            400,
        ]
        assert [http.post(path).status_code for path in ("/v1/dead", "/v1/stuck")] == [502, 504]
        with pytest.raises(httpx.ReadTimeout):
            http.post("/v1/slow", timeout=httpx.Timeout(60, read=1))
    return took


def test_nginx_log_gives_what_its_client_saw(tmp_path, cli):
    ready, port = (ROOT / "collector/nginx.yaml").read_text(), free_port()
    (tmp_path / "inferslo.yaml").write_text(re.sub(r"- path: .*", "- path: timed.log", ready))
    temporary = " ".join(
        f"{kind}_temp_path tmp;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    timed, url = re.search(r"log_format timed .*;", ready)[0], f"http://127.0.0.1:{port}"
    command = [debian_program("nginx", "nginx"), "-p", tmp_path, "-e", "stderr", "-c", "nginx.conf"]
    with backend() as upstream, running_agent(tmp_path, "--config", tmp_path / "inferslo.yaml") as agent:
        ports = {"port": port, "backend": upstream, "nobody": free_port()}
        (tmp_path / "nginx.conf").write_text(
            NGINX.format(temporary=temporary, timed=timed, ingress=INGRESS, **ports)
        )
        with running(command, tmp_path / "nginx.out", f"{url}/healthz"):
            took = send_traffic(url)
            eventually(lambda: agent.report()["requests"] == 8, "every request")
        assert agent.report()["outcomes"] == OUTCOMES
        metrics = agent.metrics()
    assert metrics.sum("inferslo_requests_total", route="/v1/threads/{id}/runs") == 3
    assert MARKER not in metrics.text
    for name, detected in (("timed", "nginx"), ("combined", "nginx"), ("ingress", "ingress-nginx")):
        assert cli("inspect", f"{name}.log", "--format", "json").json()["logs"][0]["format"] == detected
        report = cli("report", f"{name}.log", "--format", "json").json()
        assert (report["outcomes"], report["rejected_lines"]) == (OUTCOMES, 0)
        median = report["latency_seconds"]["p50"]
        assert median is None if name == "combined" else 0.19 < median < max(took) + 0.5
