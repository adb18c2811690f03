"""One server's answer, as each of the four kinds of source would record it."""

import asyncio
import json
from dataclasses import dataclass, field

import httpx
import pytest

from inferslo import instrument
from inferslo.collector.probes.client import measure
from inferslo.config.probes import Target
from inferslo.instrument import outbox
from tests.support import otlp
from tests.support.calls import listen
from tests.support.decoding import decode, jsonl
from tests.support.model_endpoint import chunk, event

URL = "http://model.test/v1/chat/completions"


@dataclass
class Answer:
    """With the code 200, an error or a finish reason comes inside a stream."""

    code: int = 200
    error: dict | None = None
    finish_reason: str = "stop"
    usage: dict = field(default_factory=dict)
    attributes: dict = field(default_factory=dict)
    """The usage, as an instrumentation spells it."""

    def response(self, asynchronous=False):
        last = {"error": self.error} if self.error else {"choices": [], "usage": self.usage}
        finish = b"" if self.error else chunk(finish=self.finish_reason)
        body = chunk("Hi") + finish + event(last) + event("[DONE]")
        if self.code != 200:
            body = json.dumps({"error": self.error or {}}).encode()

        async def arriving():
            yield body

        media_type = "text/event-stream" if self.code == 200 else "application/json"
        content = arriving() if asynchronous else body
        return httpx.Response(self.code, headers={"content-type": media_type}, content=content)


def from_logs(answers):
    fields = ("error", "finish_reason", "usage")
    lines = ({"status": one.code, **{name: getattr(one, name) for name in fields}} for one in answers)
    return decode(jsonl(*lines)).requests


def from_probes(answers):
    async def probe(answer):
        http = httpx.AsyncClient(transport=httpx.MockTransport(lambda _: answer.response(asynchronous=True)))
        return (await measure(http, Target(url=URL, model="m"), "Hello", 8, {})).request

    return [asyncio.run(probe(answer)) for answer in answers]


@pytest.fixture
def answer():
    return Answer


@pytest.fixture(params=["logs", "spans", "probes", "instrument"])
def record(request, tmp_path, monkeypatch):
    """Turn answers into the requests that one kind of source makes of them."""

    def from_spans(answers):
        agent = request.getfixturevalue("stepped")()
        requests = listen(agent)
        otlp.send(agent, *(_span(number, one) for number, one in enumerate(answers)))
        agent.metrics()
        return sorted(requests, key=lambda one: int(one.request_id))

    def from_instrument(answers):
        monkeypatch.setattr(outbox, "_outboxes", {})
        for one in answers:
            mock = httpx.MockTransport(lambda _, one=one: one.response())
            httpx.Client(transport=instrument.Transport(mock, destination=tmp_path / "lines")).post(URL)
        assert instrument.flush(60)
        return decode((tmp_path / "lines").read_bytes()).requests

    paths = {"logs": from_logs, "spans": from_spans, "probes": from_probes, "instrument": from_instrument}
    return paths[request.param]


def _span(number, answer):
    error = answer.error or {}
    attributes = {
        **otlp.CHAT,
        **answer.attributes,
        "gen_ai.request.id": str(number),
        "http.response.status_code": answer.code,
        "gen_ai.response.finish_reasons": [answer.finish_reason],
    }
    if kind := error.get("code") or error.get("type"):
        attributes["error.type"] = str(kind)
    failed = {"status": {"code": 2, "message": error.get("message", "")}} if error else {}
    return otlp.span(attributes, traceId=f"{number + 1:032x}", **failed)
