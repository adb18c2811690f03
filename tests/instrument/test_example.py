"""The example application, with the real agent and scripted models."""

import json
import runpy
from contextlib import closing

from fastapi.testclient import TestClient

from inferslo.instrument import flush, outbox
from tests.instrument.mocks import COMPLETION, MARKER, scripted_server
from tests.support.agent import running_agent
from tests.support.needs import ROOT

ALLOWED = "advice: {actions: [queue_noncritical, cap_output_tokens, {action: fail_over, fallback: cpu}]}"


def test_it_follows_forced_advice_and_serves_on_when_the_agent_is_gone(server, tmp_path, monkeypatch):
    (config := tmp_path / "inferslo.yaml").write_text(ALLOWED)
    with scripted_server() as cpu, running_agent(tmp_path, "--config", config) as agent:
        server.answer(COMPLETION)
        cpu.answer(COMPLETION)
        settings = {"INFERSLO_DESTINATION": agent.url, "OPENAI_BASE_URL": server.url, "CPU_BASE_URL": cpu.url}
        for name, value in {**settings, "OPENAI_API_KEY": MARKER}.items():
            monkeypatch.setenv(name, value)
        example = runpy.run_path(str(ROOT / "examples/degrading_app.py"))

        def force(action, **parameters):
            order = {
                "action": action,
                "duration": "5m",
                "scope": {"route": "/chat"},
                "parameters": parameters,
            }
            agent.http.post("/v1/advice/force", json=order).raise_for_status()
            assert advice.refresh()

        def chat(**question):
            assert http.post("/chat", json={"text": "Hello", **question}).json()["text"] == MARKER

        with closing(example["advice"]) as advice, TestClient(example["app"]) as http:
            chat()
            force("queue_noncritical", priorities=["low"])
            chat()
            chat(background=True)
            force("cap_output_tokens", max_output_tokens=256)
            chat()
            force("fail_over")
            chat()
            assert flush(60)
            assert agent.metrics().sum("inferslo_degraded_requests_total") == 3

            agent.process.terminate()
            agent.process.wait()
            advice._known = (0, advice._known[1])  # Ten seconds pass.
            monkeypatch.setattr(outbox, "_GIVE_UP_SECONDS", 0)  # Or the line would outlive this test.
            chat()
            assert flush(60)
    assert [json.loads(body)["max_tokens"] for *_, body in server.requests] == [1024, 1024, 1024, 256, 1024]
    assert len(cpu.requests) == 1
