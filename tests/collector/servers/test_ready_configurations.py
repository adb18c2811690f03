"""Each file in collector/ runs in the real agent, and every objective in it judges its server's requests."""

import re

import pytest

from tests.support.needs import ROOT
from tests.support.server_logs import NOON, SAMPLES, cri

FILES = sorted((ROOT / "collector").glob("*.yaml"))


def vllm_span():
    measured = {"latency.e2e": 2.5, "latency.time_to_first_token": 0.5, "usage.completion_tokens": 50}
    attributes = [
        {"key": f"gen_ai.{key}", "value": {"doubleValue": value}} for key, value in measured.items()
    ]
    span = {
        "name": "llm_request",
        "kind": 2,
        "traceId": "ab" * 16,
        "spanId": "cd" * 8,
        "attributes": attributes,
    }
    span |= {"startTimeUnixNano": str(NOON * 10**9), "endTimeUnixNano": str((NOON + 3) * 10**9)}
    return {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}


def test_each_is_for_a_format():
    assert {file.stem for file in FILES} <= {sample.format for sample in SAMPLES.values()} | {"regex"}


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_it_is_valid_and_its_objectives_judge_requests(file, stepped, cli):
    assert cli("check", "--config", file).code == 0
    text = file.read_text()
    agent = stepped(re.sub(r"- path: .*", "- path: requests.log", text), now=NOON + 60)
    if file.stem == "vllm":
        agent.http.post("/v1/traces", json=vllm_span()).raise_for_status()
    elif file.stem == "litellm":
        agent.http.post("/v1/requests", content=SAMPLES["litellm"].text).raise_for_status()
    elif file.stem == "regex":
        agent.append(re.search(r"#   (\d{4}.*\n)", text)[1])
    else:
        log = SAMPLES[file.stem].text
        agent.append(cri(log) if "/var/log/pods" in text else log)
    agent.step()
    report = agent.report()
    assert report["requests"] == (
        len(SAMPLES[file.stem].outcomes.split()) if file.stem not in ("regex", "vllm") else 1
    )
    assert report["rejected_lines"] == 0
    assert all(objective["total"] for objective in report["objectives"])
