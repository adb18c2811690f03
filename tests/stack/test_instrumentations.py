"""Four real instrumentations of the openai SDK send spans to a real agent. Their caller has the truth."""

import json
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from tests.support.agent import running_agent
from tests.support.caller import INPUT_TOKENS, OUTPUT_TOKENS, endings, faulty_upstream
from tests.support.needs import python_program
from tests.support.processes import eventually

pytestmark = pytest.mark.heavy

COMMON = ("openai", "httpx", "opentelemetry-sdk", "opentelemetry-exporter-otlp-proto-http")
PACKAGES = {
    "otel-openai": ("opentelemetry-instrumentation-openai-v2==2.4b0", "opentelemetry-util-genai==0.4b0"),
    "openllmetry": ("opentelemetry-instrumentation-openai==0.62.4",),
    "openinference": ("openinference-instrumentation-openai==0.1.81",),
    "openlit": ("openlit==1.45.0",),
}
BROKEN_STREAMS = ("stream-cut", "stream-error", "stream-stall")
FAULTS = ("ok", "stream", "400", "429", "500", "503", "hang", "reset", *BROKEN_STREAMS)
BLIND = {"openllmetry": Counter(cancelled=3), "openlit": Counter()}
"""What the broken streams read as where the spans hide them: one marks them OK, the other sends none."""


@pytest.mark.parametrize("name", PACKAGES)
def test_its_spans_give_what_the_caller_saw(tmp_path, name):
    python = python_program("python", name, *COMMON, *PACKAGES[name])
    with faulty_upstream() as upstream, running_agent(tmp_path) as agent:
        client = Path(__file__).with_name("instrumented_client.py")
        command = [python, "-P", client, name, upstream.url, agent.url, tmp_path, *FAULTS]
        result = subprocess.run(command, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr[-3000:]
        seen = Counter(json.loads(result.stdout.splitlines()[-1]))
        assert seen == {"ok": 2, "invalid": 1, "failed": len(FAULTS) - 3}
        visible = seen - Counter(failed=3) + BLIND[name] if name in BLIND else seen
        eventually(lambda: agent.report()["requests"] >= visible.total(), "every call", 90)
        report = agent.report()
    assert endings(report) == visible
    if name in BLIND:
        assert any("stream" in spot["reason"] for spot in report["completeness"]["blind_spots"])
    assert report["tokens"]["input"] >= 2 * INPUT_TOKENS
    assert report["tokens"]["output"] >= 2 * OUTPUT_TOKENS
    assert not any(b"MARKER-5c1e" in path.read_bytes() for path in (tmp_path / "state").iterdir())
