"""The chart's wrapper for servers that log only to standard output."""

import os
import signal
import subprocess
import sys

from tests.support.needs import ROOT
from tests.support.traffic import NOON, lines

POLITE = """
import signal, sys, time
signal.signal(signal.SIGTERM, lambda *_: (time.sleep(0.2), print("bye", end=""), sys.exit(3)))
print("ready")
time.sleep(60)
"""


def wrapped(log, *command):
    env = {**os.environ, "INFERSLO_STDOUT_FILE": str(log), "INFERSLO_STDOUT_BYTES": "30000"}
    script = ROOT / "helm/inferslo/files/log-to-file"
    return subprocess.Popen(["sh", script, *command], env=env, stdout=subprocess.PIPE, text=True)


def test_every_line_reaches_the_containers_log_and_the_agent_across_rotations(stepped, tmp_path):
    text = lines(900, NOON - 60, 60, route="/a\\b %s")
    (tmp_path / "output").write_text(text)
    agent = stepped()
    agent.step()
    assert wrapped(agent.log, "cat", tmp_path / "output").communicate()[0] == text
    assert (tmp_path / "requests.log.3").exists()
    agent.step(10)
    assert agent.report()["requests"] == 900


def test_a_signal_the_last_words_and_the_exit_status_pass_through(tmp_path):
    server = wrapped(tmp_path / "server.log", sys.executable, "-u", "-c", POLITE)
    assert server.stdout.readline() == "ready\n"
    server.send_signal(signal.SIGTERM)
    assert (server.communicate()[0], server.returncode) == ("bye\n", 3)


def test_the_server_runs_even_if_the_file_cannot_be_written(tmp_path):
    (tmp_path / "folder").mkdir()
    for log in (tmp_path / "missing/server.log", tmp_path / "folder"):
        server = wrapped(log, "echo", "hello")
        assert (server.communicate()[0], server.returncode) == ("hello\n", 0)
