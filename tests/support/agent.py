"""The real agent for tests: stepped by hand on a made-up clock, or as a process."""

import os
import subprocess
import sys
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from unittest.mock import patch

import httpx
from fastapi.testclient import TestClient
from msgspec import msgpack
from prometheus_client.parser import text_string_to_metric_families

from inferslo.agent.clock import Clock
from inferslo.agent.handover import Handover
from inferslo.agent.protocols import Parts
from inferslo.agent.reloading import Reloader, fall_back
from inferslo.agent.runtime import Runtime
from inferslo.config.load import load, with_flags
from inferslo.errors import UsageError
from inferslo.ledger.state import State
from tests.support.processes import NO_AUTHORITIES, free_port, running
from tests.support.traffic import NOON

INFERSLO = [sys.executable, "-m", "inferslo"]
DEFAULTS = "service: inference\n"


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
    """Follows `folder/requests.log` unless the configuration names sources. No service is started."""

    def __init__(self, folder, config="", now=NOON):
        self.folder, self.log, self.now = folder, folder / "requests.log", now
        self.stepped_by = 0.0
        self._stack = ExitStack()
        self.restart(config)

    def restart(self, config=None):
        self.close()
        if config is not None:
            (self.folder / "inferslo.yaml").write_text(config or DEFAULTS)
        self._start(None)

    def _start(self, received):
        path = self.folder / "inferslo.yaml"

        def read(content):
            loaded = load(path, content)
            logs = [] if loaded.sources else [str(self.log)]
            return with_flags(loaded, logs=logs, state=None if loaded.state else self.folder / "state")

        self.reloader = Reloader(path, read, received)
        config, clock = self.reloader.config(), Clock(lambda: self.now, lambda: self.now - self.stepped_by)
        state = self._stack.enter_context(closing(State(config.state_folder, clock)))
        self.runtime = Runtime(config, state, clock, received)
        self.engine = self.runtime.engine
        self._stack.callback(lambda: self.parts.loop.close())
        self.http = self._stack.enter_context(TestClient(self.runtime))

    @property
    def parts(self):
        return self.runtime.agent

    def reload(self, config=None):
        """Do what SIGHUP does."""
        if config is not None:
            (self.folder / "inferslo.yaml").write_text(config or DEFAULTS)
        self.reloader.ask()
        self.watch_config()

    def watch_config(self):
        """Reload if it is due. In place of `exec`, all is closed and made anew from the encoded handover."""
        with patch("inferslo.agent.reloading.check_program"):
            if not self.reloader.step(self.runtime, self.now):
                return
        inputs = self.parts.loop.open_inputs()
        sent = self.reloader.hand_over(self.runtime, os.open(os.devnull, os.O_RDONLY), inputs)
        self.close()
        try:
            self._start(msgpack.decode(msgpack.encode(sent), type=Handover))
        except UsageError as error:
            self.close()
            fall_back(sent, error)
            self._start(sent)
        sent.close()

    def set_clock(self, seconds):
        """Step the machine's clock, with no time passing."""
        self.now += seconds
        self.stepped_by += seconds

    def feature(self, kind):
        return self.engine.parts.find(kind)

    def add(self, part):
        self.engine.parts = Parts([*self.engine.parts.all, part])

    def append(self, text):
        with self.log.open("ab") as log:
            log.write(text.encode() if isinstance(text, str) else text)

    def step(self, seconds=1.0):
        """Move the clock, read everything that is new, and evaluate the alerts."""
        self.now += seconds
        self.runtime.tend()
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
def running_agent(folder, *arguments, port=None, command="run", program=INFERSLO, **options):
    """Run `inferslo run` with its state and its output, `agent.log`, in `folder`."""
    address = f"127.0.0.1:{port or free_port()}"
    state = ["--state", folder / "state"] if command == "run" else []
    words = [*program, command, "--listen", address, *state, *arguments]
    url = f"http://{address}"
    with (
        running(words, folder / "agent.log", f"{url}/readyz", **options) as process,
        httpx.Client(base_url=url, timeout=60, verify=NO_AUTHORITIES) as http,
    ):
        yield RunningAgent(process, url, http)
