"""Follows the manual's shell examples in a folder of the test's own, reaching only the test's own servers."""

import gc
import re
import shlex
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx

from inferslo.agent import main
from inferslo.cli import run
from inferslo.cli.main import app
from tests.support.agent import Scraped
from tests.support.needs import ROOT, missing
from tests.support.processes import eventually, free_port
from tests.support.server_logs import SAMPLES
from tests.support.traffic import lines

_AGENT = r"(?:localhost|127\.0\.0\.1|0\.0\.0\.0):9821"
_PEERS = r"localhost:9093|127\.0\.0\.1:80[08]0"
_SERVER_LOGS = {
    "tgi": ("tgi.log", "var/log/tgi/tgi.log"),
    "sglang": ("var/log/sglang/requests.log",),
    "ollama": ("ollama.log", "var/log/ollama.log"),
    "llama-server": ("server.log",),
    "envoy": ("var/log/envoy/access.log",),
    "nginx": ("var/log/nginx/inference.log",),
    "torchserve": ("logs/access_log.log",),
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def commands(page):
    text = "".join(blocks(page, "sh")).replace("\\\n", "")
    return [re.sub(r"\s+# .*", "", line) for line in text.splitlines() if line.strip()]


def configurations(page):
    return [block for block in blocks(page, "yaml") if block.startswith("# inferslo.yaml")]


def recent_requests():
    """An hour of requests. A burst comes first, so that a moment's replay is enough to judge a load test."""
    start = time.time() - 3600
    fields = {"provider": "openai", "model": "gpt-4o-mini", "input_tokens": 30, "output_tokens": 2}
    return lines(25, start, 0.1, **fields) + lines(200, start + 60, 3480, **fields)


def write_samples(folder):
    """Write the files that the examples name."""
    files = {name: SAMPLES[server].text for server, names in _SERVER_LOGS.items() for name in names}
    files |= dict.fromkeys(("requests.log", "var/log/app/requests.log"), recent_requests())
    files["results.json"] = '[{"end_to_end_latency_s": 1.5}]'
    files["gpu.csv"] = (ROOT / "tests/cli/gpu/h100.csv").read_text()
    files["inferslo.yaml"] = (ROOT / "slo/inferslo.yaml").read_text()
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, "utf-8")
    shutil.copytree(ROOT / "collector", folder / "collector")
    for name in ("backup", "etc/prometheus"):
        (folder / name).mkdir(parents=True)


class Reader:
    """Runs `inferslo` in this process, an agent on a thread, and any other command in a shell.

    `peer` stands in for Alertmanager and for model servers.
    """

    def __init__(self, cli, monkeypatch, peer):
        self._cli, self._monkeypatch, self._peer = cli, monkeypatch, peer
        self._threads = ThreadPoolExecutor(32)
        self._servers, self._agents = [], []
        self._address = None
        serve_here = main.Server.run
        monkeypatch.setattr(
            main.Server,
            "run",
            lambda server, *rest: self._servers.append(server) or serve_here(server, *rest),
        )
        # These belong to the whole process, which is pytest's.
        for owner, name in (
            (signal, "signal"),
            (gc, "freeze"),
            (run, "start_logging"),
            (main.Reloader, "step"),
        ):
            monkeypatch.setattr(owner, name, lambda *_: None)

    def follow(self, command):
        """Return what the command printed."""
        if command.startswith("inferslo run"):
            self._address = f"127.0.0.1:{free_port()}"
        elif not self._address and re.search(f"{_AGENT}|^inferslo advice", command):
            self.follow("inferslo run requests.log")
        command = self._relocated(command)
        if assignment := re.fullmatch(r"export (\w+)=(.*)", command):
            return self._monkeypatch.setenv(assignment[1], self._shell(f'printf %s "{assignment[2]}"'))
        if not command.startswith("inferslo "):
            return self._shell(command)
        # What follows a pipe is another project's program.
        call, _, target = command.partition(" | ")[0].removesuffix(" &").partition(" > ")
        words = shlex.split(call)[1:]
        if "--config" in words:
            config = Path(words[words.index("--config") + 1])
            config.write_text(self._relocated(config.read_text("utf-8")), "utf-8")
        if words[0] == "run":
            return self._start(words)
        extra = {
            "advice": ["--agent", f"http://{self._address}"],
            "loadtest": ["--duration", "150ms", "--log", f"load-{time.monotonic_ns()}.log"],
        }
        finished = self._cli(*words, *extra.get(words[0], ()))
        assert finished.code == 0, f"{command}\n{finished.err}"
        if target:
            Path(target).write_text(finished.out, "utf-8")
        return finished.out

    def close(self):
        for server in self._servers:
            server.stop()
        for agent in self._agents:
            agent.result(60)
        self._threads.shutdown()

    def _relocated(self, text):
        here = Path.cwd()
        text = re.sub(r"(?<=[\s':])/(?=var/|etc/|backup)", f"{here}/", text)
        text = re.sub(r"127\.0\.0\.1:4317", lambda _: f"127.0.0.1:{free_port()}", text)
        text = re.sub(_AGENT, self._address or "127.0.0.1:0", text)
        text = re.sub(
            rf"(?:{_PEERS})\b", self._peer.address, text.replace("https://api.openai.com", self._peer.url)
        )
        others = set(re.findall(r"(?:https?://|curl (?:-s )?)([^/\s'\"]+)", text))
        assert others <= {self._address, self._peer.address, "127.0.0.1:0"}, f"no stand-in for {others}"
        return text

    def _start(self, words):
        for earlier in self._servers:
            earlier.stop()
        self._monkeypatch.setenv("XDG_STATE_HOME", str(Path(f"home-{len(self._agents)}").absolute()))
        agent = self._threads.submit(app, [*words, "--listen", self._address], standalone_mode=False)
        self._agents.append(agent)
        url = f"http://{self._address}"

        def is_reading():
            assert not agent.done(), agent.result()
            if len(self._servers) < len(self._agents) or not httpx.get(f"{url}/readyz").is_success:
                return False
            has_logs = self._servers[-1].agent.engine.config.sources
            return not has_logs or Scraped(httpx.get(f"{url}/metrics").text).sum("inferslo_requests_total")

        eventually(is_reading, f"inferslo {' '.join(words)} to count a request")

    @staticmethod
    def _shell(command):
        for program in ("curl", "openssl"):
            if program in command and not shutil.which(program):
                missing(f"install {program}")
        strict = 'curl() { command curl --fail --show-error --noproxy "*" "$@"; }; '
        result = subprocess.run(["sh", "-ec", strict + command], capture_output=True, text=True)
        assert result.returncode == 0, f"{command}\n{result.stderr}"
        return result.stdout
