"""Servers' logs through the whole agent."""

import json

import pytest

from tests.support.agent import running_agent
from tests.support.processes import eventually
from tests.support.server_logs import LITELLM, MARKER, NOON, SAMPLES, cri, docker, lines

BODIES = {
    "array": [json.dumps([None, *LITELLM[:4], None, *LITELLM[4:]])],
    "ndjson": [lines(*LITELLM).rstrip()],
    "single": list(map(json.dumps, LITELLM)),
}
HEADERS = {"Content-Type": "application/json", "Authorization": f"Bearer {MARKER}"}


@pytest.mark.parametrize("shape", BODIES)
def test_litellms_callback_is_understood_unconfigured(shape, stepped):
    agent = stepped(now=NOON + 60)
    replies = [agent.http.post("/v1/requests", content=body, headers=HEADERS) for body in BODIES[shape]]
    assert {(reply.status_code, reply.json()["rejected"]) for reply in replies} == {(200, 0)}
    report = agent.report()
    counts = {"ok": 2, "timeout": 1, "oom": 0, "overloaded": 1, "error": 1, "cancelled": 1, "invalid": 1}
    assert report["outcomes"] == counts
    assert report["latency_seconds"]["p50"] == pytest.approx(2.5, rel=0.01)


def test_a_restart_in_the_middle_of_a_split_line_loses_and_repeats_nothing(stepped):
    agent, rows = stepped(now=NOON + 60), cri(SAMPLES["litellm"].text, 300).splitlines(keepends=True)
    for row in rows[:7]:
        agent.append(row)
        agent.step()
        agent.restart()
    agent.append(b"".join(rows[7:]))
    agent.step()
    assert (agent.report()["requests"], agent.report()["rejected_lines"]) == (7, 0)


def test_prompts_and_credentials_reach_no_output(tmp_path, cli):
    logs = tmp_path / "logs"
    logs.mkdir()
    texts = {name: sample.text for name, sample in SAMPLES.items()}
    for name, text in texts.items():
        assert MARKER in text
        secret = next(row for row in reversed(text.splitlines()) if MARKER in row)
        cut = secret[: secret.index(MARKER) + len(MARKER) + 1]
        # Each also has a damaged line, and ends within one that is still being written.
        (logs / f"{name}.log").write_text(f"{text}{cut}\n{cut}")
        (logs / f"{name}-cri.log").write_bytes(cri(text, 200) + cri(cut).replace(b" F ", b" P "))
        (logs / f"{name}-docker.log").write_bytes(docker(text) + docker(secret)[:-9] + b"\n")
    # Access lines are held in the state for a while, in case better lines follow.
    at_once = [sample for sample in SAMPLES.values() if sample.format not in ("uvicorn", "vllm", "kserve")]
    expected = 3 * sum(len(sample.outcomes.split()) for sample in at_once) + 7
    with running_agent(tmp_path, logs / "*.log") as agent:
        (body,) = BODIES["array"]
        agent.http.post("/v1/requests", content=body, headers=HEADERS).raise_for_status()
        reply = agent.http.post("/v1/requests", content=body[:-30], headers=HEADERS)
        eventually(lambda: (agent.metrics().sum("inferslo_requests_total") or 0) >= expected, "every request")
        outputs = [
            reply.text,
            *(agent.get(path).text for path in ("/metrics", "/", "/v1/report", "/v1/alerts")),
        ]
        stored = [path.read_bytes() for path in (tmp_path / "state").rglob("*") if path.is_file()]
    stored += [path.read_bytes() for path in (tmp_path / "state").rglob("*") if path.is_file()]
    assert stored
    assert not any(MARKER.encode() in content for content in stored)
    outputs.append((tmp_path / "agent.log").read_text())
    for command in (
        ["inspect"],
        ["inspect", "--format=json"],
        ["report"],
        ["report", "--format=json"],
        ["backtest"],
    ):
        result = cli(*command, logs / "*.log")
        assert result.code == 0, result.err
        outputs += [result.out, result.err]
    assert [output for output in outputs if MARKER.lower() in output.lower()] == []
