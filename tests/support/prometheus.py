"""Real Prometheus and Alertmanager, and a webhook for them to call."""

import json
import subprocess
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import yaml

from tests.support.needs import TOOLS, debian_program, installing
from tests.support.processes import NO_AUTHORITIES, free_port, running


def promtool(*arguments, **options):
    command = [debian_program("promtool", "prometheus"), *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout[-4000:] + result.stderr[-4000:]
    return result.stdout


@dataclass
class Prometheus:
    url: str

    def query(self, expression, **parameters):
        """Return each series' labels and value."""
        url, form = f"{self.url}/api/v1/query", {"query": expression, **parameters}
        reply = httpx.post(url, data=form, timeout=60, verify=NO_AUTHORITIES)
        assert reply.is_success, f"{expression}: {reply.text}"
        return [(series["metric"], float(series["value"][1])) for series in reply.json()["data"]["result"]]

    def value(self, expression, **parameters):
        series = self.query(expression, **parameters)
        assert len(series) <= 1, series
        return series[0][1] if series else None


@contextmanager
def prometheus(folder, agent_urls, **settings):
    """Scrape these agents every second, keeping data in `folder/prometheus`. `settings` join the file."""
    targets = [url.removeprefix("http://") for url in agent_urls]
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "scrape_configs": [{"job_name": "inferslo", "static_configs": [{"targets": targets}]}],
        **settings,
    }
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{free_port()}"
    command = [
        debian_program("prometheus", "prometheus"),
        f"--config.file={folder}/prometheus.yml",
        f"--storage.tsdb.path={folder}/prometheus",
        "--storage.tsdb.retention.time=100d",
        f"--web.listen-address={address}",
        "--enable-feature=exemplar-storage",
    ]
    with running(command, folder / "prometheus.log", f"http://{address}/-/ready"):
        yield Prometheus(f"http://{address}")


def _alertmanager_program():
    """Return it with the folder to run it in.

    Debian's build reads its templates from a fixed path under /usr. Where it is only unpacked, a copy has
    that path made relative, at the same length.
    """
    program = Path(debian_program("prometheus-alertmanager", "prometheus-alertmanager"))
    if not program.is_relative_to(TOOLS):
        return program, None
    copy, rest = program.with_name("alertmanager-unpacked"), b"/share/prometheus/alertmanager"
    with installing():
        if not copy.exists():
            copy.write_bytes(program.read_bytes().replace(b"/usr" + rest, b"usr/" + rest))
            copy.chmod(0o755)
    return copy, program.parents[2]


@contextmanager
def alertmanager(folder, target, port=None):
    """`target` is a whole configuration, or the URL of a webhook that gets every alert."""
    route = {"receiver": "hook", "group_by": ["..."], "group_wait": "0s", "group_interval": "1s"}
    receivers = [{"name": "hook", "webhook_configs": [{"url": target, "send_resolved": True}]}]
    config = target if isinstance(target, dict) else {"route": route, "receivers": receivers}
    (folder / "alertmanager.yml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{port or free_port()}"
    program, home = _alertmanager_program()
    command = [
        program,
        f"--config.file={folder}/alertmanager.yml",
        f"--storage.path={folder}/alertmanager",
        f"--web.listen-address={address}",
        "--cluster.listen-address=",
    ]
    with running(command, folder / "alertmanager.log", f"http://{address}/-/ready", cwd=home):
        yield f"http://{address}"


@contextmanager
def webhook(port=0):
    """Yield a URL, and the list to which every JSON body posted there is added."""
    bodies = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", bodies
        finally:
            server.shutdown()
