import gc
import json
import logging
import os
import sys
import time
from dataclasses import dataclass

import pytest

from inferslo.cli.main import main
from tests.support.agent import SteppedAgent


def pytest_configure():
    """Times without a zone are local, and no test may depend on where it runs."""
    os.environ["TZ"] = "UTC"
    time.tzset()


def pytest_collection_finish():
    """Spare every garbage collection a walk through the modules and tests, which stay to the end."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000)


def pytest_make_parametrize_id(val, argname):
    """Keep bytes out of test names: gzip data holds the time, and parallel workers must agree on names."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture(autouse=True)
def _own_environment(tmp_path, monkeypatch):
    personal = ("OTEL_", "INFERSLO_TOKEN", "INFERSLO_READ_TOKEN", "INFERSLO_CA_FILE")
    for name in [name for name in os.environ if name.startswith(personal)]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state-home"))


@pytest.fixture(autouse=True)
def _own_logging():
    """Commands that run in this process set levels, and add a handler for the test's own stderr."""
    yield
    logging.root.handlers = [one for one in logging.root.handlers if type(one) is not logging.StreamHandler]
    for name, logger in list(logging.root.manager.loggerDict.items()):
        if name.startswith("inferslo") and getattr(logger, "level", 0):
            logger.setLevel(logging.NOTSET)


@pytest.fixture
def stepped(tmp_path):
    """Make a SteppedAgent from a configuration's text."""
    agents = []

    def make(config="", folder=tmp_path, **options):
        agents.append(SteppedAgent(folder, config, **options))
        return agents[-1]

    yield make
    for agent in agents:
        agent.close()


@dataclass
class Finished:
    code: int
    out: str
    err: str

    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(tmp_path, monkeypatch, capfd):
    """Run the command line in this process, in the test's folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["inferslo", *map(str, arguments)])
        capfd.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        return Finished(stop.value.code or 0, *capfd.readouterr())

    return run
