import json
import time
from dataclasses import dataclass
from pathlib import Path

import httpx
import httpx2
import pytest

from inferslo import instrument
from inferslo.instrument import outbox, safety
from tests.instrument.advising import scripted_agent
from tests.instrument.mocks import scripted_server


@dataclass
class Log:
    path: Path

    def lines(self):
        assert instrument.flush(60)
        return list(map(json.loads, self.path.read_text().splitlines())) if self.path.exists() else []

    def only(self, *names):
        """Return the one line, or just these fields of it."""
        (line,) = self.lines()
        return tuple(map(line.get, names)) if names else line


@pytest.fixture(autouse=True)
def log(tmp_path, monkeypatch):
    """The file that gets every line unless the test names another destination."""
    monkeypatch.setenv("INFERSLO_DESTINATION", str(tmp_path / "lines.log"))
    monkeypatch.setattr(outbox, "_outboxes", {})
    monkeypatch.setattr(safety, "_last_said", {})
    return Log(tmp_path / "lines.log")


@pytest.fixture
def server():
    with scripted_server() as started:
        yield started


@pytest.fixture(params=[httpx2, httpx], ids=lambda library: library.__name__)
def library(request):
    return request.param


@pytest.fixture
def agent():
    with scripted_agent() as started:
        yield started


@pytest.fixture
def replay(log, monkeypatch, caplog):
    """Return the line for a response whose nth chunk arrives after exactly n seconds."""

    def run(chunks, media_type="text/event-stream", code=200, headers=(), request=None):
        now = [1.0]

        def arriving():
            for chunk in chunks:
                now[0] += 1
                yield chunk

        def answer(_):
            return httpx.Response(
                code, headers={"content-type": media_type, **dict(headers)}, content=arriving()
            )

        client = httpx.Client(transport=instrument.Transport(httpx.MockTransport(answer)))
        with monkeypatch.context() as patch:
            patch.setattr(time, "perf_counter", lambda: now[0])
            with client.stream(
                "POST", "http://model.test/v1/chat/completions", json=request or {}
            ) as response:
                passed = [len(chunk) for chunk in response.iter_raw()]
        assert passed == [len(chunk) for chunk in chunks if chunk]
        return log.lines()[-1]

    return run
