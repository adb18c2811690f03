"""The real agent for tests: stepped by hand on a made-up clock, or as a process."""

import subprocess
import sys
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import httpx
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

from inferslo.agent.app import build_app
from inferslo.agent.engine import Engine
from inferslo.agent.wiring import assemble
from inferslo.config.load import load, with_flags
from inferslo.ledger import database
from inferslo.ledger.store import Ledger
from tests.support.processes import free_port, running
from tests.support.traffic import NOON

INFERSLO = [sys.executable, "-m", "inferslo"]


class Scraped:
    def __init__(self, text):
        self.text = text
        self.samples = [one for family in text_string_to_metric_families(text) for one in family.samples]

    def find(self, name, /, **labels):
        """Return the samples that have these labels, where "" stands for a label that is absent."""
        named = (sample for sample in self.samples if sample.name == name)
        return [one for one in named if all(one.labels.get(k, "") == v for k, v in labels.items())]

    def sum(self, name, /, **labels):
        """Return None if there is no such series."""
        found = self.find(name, **labels)
        return sum(sample.value for sample in found) if found else None


class Routes:
    """What both kinds of agent answer through `self.http`."""

    def get(self, path):
        return self.http.get(path).raise_for_status()

    def metrics(self):
        return Scraped(self.get("/metrics").text)

    def report(self):
        return self.get("/v1/report").json()

    def alerts(self, **wanted):
        """Return the open alerts that have these values."""
        alerts = self.get("/v1/alerts").json()["alerts"]
        return [alert for alert in alerts if wanted.items() <= alert.items()]


class SteppedAgent(Routes):
    """Follows `folder/requests.log` unless the configuration names sources. No feature is started."""

    def __init__(self, folder, config="", now=NOON):
        self.folder, self.log, self.now = folder, folder / "requests.log", now
        self._stack = ExitStack()
        self.restart(config)

    def restart(self, config=None):
        self.close()
        path = self.folder / "inferslo.yaml"
        if config is not None:
            path.write_text(config)
        loaded = load(path)
        loaded = with_flags(
            loaded, logs=[] if loaded.sources else [str(self.log)], state=self.folder / "state"
        )
        db = self._stack.enter_context(database.writable(loaded.state_folder))
        self.engine = Engine(loaded, Ledger(db), lambda: self.now)
        self.parts = assemble(self.engine)
        self._stack.callback(self.parts.loop.stop)
        self.http = self._stack.enter_context(TestClient(build_app(self.engine)))

    def feature(self, kind):
        return next(feature for feature in self.engine.features if isinstance(feature, kind))

    def append(self, text):
        with self.log.open("ab") as log:
            log.write(text.encode() if isinstance(text, str) else text)

    def step(self, seconds=1.0):
        """Move the clock, read everything that is new, and evaluate the alerts."""
        self.now += seconds
        while self.parts.loop.step() == 0:
            pass
        self.engine.evaluate()
        assert not self.engine.errors

    def close(self):
        self._stack.close()


@dataclass
class RunningAgent(Routes):
    process: subprocess.Popen
    url: str
    http: httpx.Client


@contextmanager
def running_agent(folder, *arguments, port=None, command="run", **options):
    """Run `inferslo run` with its state and its output, `agent.log`, in `folder`."""
    address = f"127.0.0.1:{port or free_port()}"
    state = ["--state", folder / "state"] if command == "run" else []
    words = [*INFERSLO, command, "--listen", address, *state, *arguments]
    url = f"http://{address}"
    with (
        running(words, folder / "agent.log", f"{url}/readyz", **options) as process,
        httpx.Client(base_url=url, timeout=60) as http,
    ):
        yield RunningAgent(process, url, http)
