"""The middleware under real uvicorn, and under ASGI servers that behave otherwise."""

import asyncio
import json
import os
import socket
import sys
from contextlib import contextmanager, suppress

import httpx
import openai
import pytest

from inferslo.instrument import Middleware
from tests.instrument.mocks import MARKER, MESSAGES, TOKEN
from tests.support.needs import ROOT
from tests.support.processes import eventually, free_port, running


@contextmanager
def uvicorn(folder, destination):
    port = free_port()
    command = [sys.executable, "-m", "uvicorn", "tests.instrument.served:app", "--port", port]
    command += ["--timeout-graceful-shutdown", 1]
    env = {**os.environ, "INFERSLO_DESTINATION": str(destination), "INFERSLO_LABELS": "provider=vllm"}
    url = f"http://127.0.0.1:{port}"
    with (
        running(command, folder / "uvicorn.log", f"{url}/health", cwd=ROOT, env=env),
        httpx.Client(base_url=url, timeout=60) as http,
    ):
        yield http


class Served:
    def __init__(self, http, path):
        self.http, self.path, self.read = http, path, 0
        self.gpt = openai.OpenAI(
            base_url=f"{http.base_url}/v1", api_key=MARKER, max_retries=0, http_client=http
        )

    def chat(self, model, stream=True):
        return self.gpt.chat.completions.create(model=model, messages=MESSAGES, stream=stream)

    def next_line(self, *names):
        (text,) = eventually(lambda: self.path.read_text().splitlines()[self.read :], "a line")
        self.read += 1
        assert MARKER not in text
        return tuple(map(json.loads(text).get, names))

    def leave_during(self, path, body, name):
        with socket.create_connection(("127.0.0.1", self.http.base_url.port)) as connection:
            head = f"POST {path} HTTP/1.1\r\nHost: a\r\nContent-Type: application/json\r\n"
            connection.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
            eventually(lambda: name in self.http.get("/health").json(), "the handler")


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    (folder / "requests.log").touch()
    with uvicorn(folder, folder / "requests.log") as http:
        yield Served(http, folder / "requests.log")
    assert "inferslo:" not in (folder / "uvicorn.log").read_text()


def test_a_stream_and_a_compressed_reply(served):
    names = ("status", "model", "provider", "route", "input_tokens", "output_tokens", "stream", "ttft_ms")
    assert len(list(served.chat("good"))) == 5
    *fields, ttft = served.next_line(*names)
    assert fields == ["ok", "good", "vllm", "/v1/chat/completions", 30, 7, True]
    assert ttft >= 29
    assert served.chat("good", stream=False).usage.prompt_tokens == 30
    assert served.next_line(*names)[4:] == (30, 7, False, None)


def test_a_client_that_leaves_a_stream(served):
    with served.chat("endless") as stream:
        next(stream), next(stream)
    assert served.next_line("status", "model", "stream") == ("cancelled", "endless", True)


def test_a_client_that_leaves_a_handler_which_never_notices(served):
    served.leave_during("/users/ann/predict", '{"seconds": 600}', "ann")
    assert served.next_line("status", "route", "tenant") == ("cancelled", "/users/{name}/predict", "acme")


def test_a_handler_still_hears_of_the_disconnect(served):
    served.leave_during("/watching", "{}", "watching")
    eventually(lambda: "watching" not in served.http.get("/health").json(), "the handler to stop")
    assert served.next_line("status") == ("cancelled",)


def test_failures_before_and_after_the_200(served):
    with pytest.raises(openai.APIConnectionError):
        list(served.chat("crashing"))
    assert served.next_line("status", "error") == ("oom", "RuntimeError")
    list(served.chat("stopping"))
    assert served.next_line("status", "error") == ("error", "cut_short")
    closing = {"Connection": "close"}
    assert served.http.post("/users/bo/predict", json={"fail": True}, headers=closing).status_code == 500
    assert served.next_line("status", "error") == ("timeout", "TimeoutError")


def test_made_up_paths_and_models_do_not_become_labels(served):
    served.http.get("/v1/models")
    served.http.post("/no/such/page", json={"model": "made-up"}, headers={"X-Request-Id": f"my {MARKER}"})
    assert served.next_line("status", "route", "model", "request_id") == ("404", None, None, None)


def test_lines_are_pushed_before_uvicorn_stops(server, tmp_path):
    server.answer({})
    with uvicorn(tmp_path, server.url) as http:
        http.post("/users/cy/predict", json={})
    assert [json.loads(body)["status"] for _, _, body in server.requests] == ["ok"]


START = {"type": "http.response.start", "status": 200, "headers": [(b"content-type", b"text/event-stream")]}
MORE = {"type": "http.response.body", "body": TOKEN, "more_body": True}
BODY, GONE = {"type": "http.request", "body": b"{}"}, {"type": "http.disconnect"}


def call(app, incoming, send_error=None, **options):
    """Serve one request from a queue, which gives each message once. Return what was sent."""
    sent = []

    async def send(message):
        if send_error:
            raise send_error
        sent.append(message)

    async def serve():
        queue = asyncio.Queue()
        for message in incoming:
            queue.put_nowait(message)
        scope = {"type": "http", "method": "POST", "path": "/llm/ask", "root_path": "/llm", "headers": []}
        await asyncio.wait_for(Middleware(app, **options)(scope, queue.get, send), 60)
        await asyncio.sleep(0)
        assert len(asyncio.all_tasks()) == 1

    asyncio.run(serve())
    return sent


def test_a_disconnect_that_is_announced_once_still_reaches_the_application(log):
    heard = []

    async def app(scope, receive, send):
        heard.append(await receive())
        await asyncio.sleep(0)
        heard.append(await receive())

    call(app, [BODY, GONE])
    assert heard == [BODY, GONE]
    assert log.only("status", "route") == ("cancelled", "/ask")


def test_a_server_whose_send_raises_once_the_client_has_gone(log):
    async def app(scope, receive, send):
        with suppress(BrokenPipeError):
            await send(START)

    call(app, [BODY], BrokenPipeError())
    assert log.only("status") == ("cancelled",)


def test_a_client_that_leaves_with_every_promised_byte_has_not_cancelled(log):
    async def app(scope, receive, send):
        await send({**START, "headers": iter([(b"content-length", b"%d" % len(TOKEN))])})
        await send(MORE)
        await receive()

    assert list(call(app, [GONE])[0]["headers"]) == [(b"content-length", b"%d" % len(TOKEN))]
    assert log.only("status") == ("ok",)


def test_an_unfinished_response_is_an_error_and_messages_pass_unchanged(log):
    async def app(scope, receive, send):
        await receive()
        await send(START)
        await send(MORE)

    assert call(app, [BODY]) == [START, MORE]
    assert log.only("status", "error") == ("error", "cut_short")


def test_wrong_settings_in_the_environment_fail_no_request(monkeypatch, caplog):
    async def app(scope, receive, send):
        await send(START)

    monkeypatch.setenv("INFERSLO_DESTINATION", "http://")
    monkeypatch.setenv("INFERSLO_LABELS", "colour=red")
    assert call(app, [BODY]) == [START]
    assert "the destination is unusable" in caplog.text
    assert "part of INFERSLO_LABELS is ignored" in caplog.text


def test_the_agents_own_probes_are_served_and_not_written(served):
    ask = {"model": "probed", "messages": MESSAGES}
    served.http.post("/v1/chat/completions", json=ask, headers={"X-Inferslo-Probe": "1"}).raise_for_status()
    served.chat("good", stream=False)
    assert served.next_line("model") == ("good",)
