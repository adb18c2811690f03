"""SIGTERM."""

import os
import socket
import subprocess
import time

import pytest

from tests.support.agent import running_agent
from tests.support.receivers import Receivers
from tests.support.traffic import line, lines


def test_what_is_in_hand_is_counted_and_paged_before_the_agent_exits(tmp_path, cli):
    to, log, body = Receivers(time.monotonic), tmp_path / "app.log", line(time.time()).encode()
    (tmp_path / "inferslo.yaml").write_text(to.config("webhook"))
    backlog, options = (
        lines(12_000, time.time()),
        {"stdin": subprocess.PIPE, "env": os.environ | to.environment},
    )
    with running_agent(tmp_path, log, "-", "--config", tmp_path / "inferslo.yaml", **options) as agent:
        address = agent.http.base_url.host, agent.http.base_url.port
        with socket.create_connection(address) as push:
            head = f"POST /v1/requests HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n"
            push.sendall(f"{head}Expect: 100-continue\r\n\r\n".encode())
            assert b" 100 " in push.recv(4096)
            agent.process.terminate()
            time.sleep(0.3)
            log.write_text(backlog + lines(8_000, time.time(), status="error"))
            os.write(agent.process.stdin.fileno(), lines(100, time.time()).encode())
            push.sendall(body)
            assert b" 200 " in push.recv(4096)
        assert agent.process.wait(30) == 0
    to.close()
    assert cli("report", "--state", "state", "--format", "json").json()["requests"] == 20_101
    assert "burn" in [event["data"]["kind"] for event in to.webhook.accepted]


@pytest.mark.skipif(os.environ.get("INFERSLO_SOAK") != "1", reason="it waits out every timeout")
def test_the_agent_exits_in_time_when_everything_hangs_and_the_pipe_never_ends(tmp_path):
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        subprocess.Popen(["yes", line(status="error").strip()], stdout=subprocess.PIPE) as endless,
    ):
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        (tmp_path / "inferslo.yaml").write_text(
            f"alerting: {{alertmanager: [{url}/a, {url}/b, {url}/c]}}\ntraces: {{endpoint: {url}}}\n"
            "notifiers: [{kind: slack, url: {env: HOOK}}]\n"
        )
        options = {"stdin": endless.stdout, "env": os.environ | {"HOOK": url}}
        with (
            running_agent(tmp_path, "--config", tmp_path / "inferslo.yaml", **options) as agent,
            socket.create_connection((agent.http.base_url.host, agent.http.base_url.port)) as push,
        ):
            push.sendall(b"POST /v1/requests HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n")
            time.sleep(3)
            agent.process.terminate()
            assert agent.process.wait(25) == 0
        endless.kill()
