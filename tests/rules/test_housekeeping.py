"""One table of calls, run through every kind of log, spans and `instrument`."""

import httpx
import pytest

from inferslo import instrument
from inferslo.collector.probes.marks import marks, new_request_id
from inferslo.instrument import outbox
from inferslo.instrument.scopes import as_agent_sees
from tests.support import otlp
from tests.support.calls import listen
from tests.support.decoding import decode, jsonl

INFERENCE = [
    *("/v1/chat/completions", "/", "/predictions/live", "/v2/models/bert/infer", "/api/generate"),
    *("/v1beta/models/gemini:generateContent", "/inference.GRPCInferenceService/ModelInfer"),
    *("/v1/organizations/acme/chat/completions", "/v1/assistants/helper/chat", "/v1/files/report/summarize"),
    "/speech/live",
]
UPKEEP = [
    *(
        "/health",
        "/api/health",
        "/health/liveliness",
        "/v2/health/ready",
        "/healthcheck",
        "/ping",
        "/metrics",
    ),
    *("/v1/models", "/api/tags", "/api/show", "/tokenize", "/v1/messages/count_tokens", "/v1/files"),
    *("/v1/files/file-1/content", "/v1/vector_stores/vs_1/files", "/v1/fine_tuning/jobs/ft-1/pause"),
    *("/grpc.health.v1.Health/Check", "/inference.GRPCInferenceService/ServerReady"),
]
POSTS = [("POST", path, "curl/8") for path in INFERENCE + UPKEEP]
CALLS = [
    *POSTS,
    *(("GET", path, "curl/8") for path in ("/", "/docs", "/v1/models/m", "/favicon.ico")),
    *(("GET", path, "Mozilla") for path in ("/main.js", "/static/logo.png")),
    *((method, INFERENCE[0], "Mozilla") for method in ("OPTIONS", "HEAD")),
    *(("POST", INFERENCE[0], agent) for agent in ("kube-probe/1.29", marks("id")["user-agent"])),
]
LINES = {
    "json": '{{"method":"{0}","path":"{1}?a=b","status":200,"user_agent":"{2}"}}',
    "nested": '{{"http":{{"request":{{"method":"{0}"}},"url":"http://h{1}","user_agent":"{2}"}},"status":200}}',
    "logfmt": 'route="{0} {1} HTTP/1.1" status=200 duration=5ms user_agent={2}',
    "nginx's json": '{{"request":"{0} {1} HTTP/1.1","status":200,"http_user_agent":"{2}"}}',
    "csv": "{0},{1},200,{2}",
    "nginx": '::1 - - [01/Mar/2026:12:00:00 +0000] "{0} {1} HTTP/1.1" 200 5 "-" "{2}" 0.005',
    "envoy": '[2026-03-01T12:00:00.000Z] "{0} {1} HTTP/1.1" 200 - 9 9 5 4 "-" "{2}" "id" "host" "up"',
}


@pytest.mark.parametrize("name", LINES)
def test_a_log_counts_only_inference(name):
    header = "method,path,status,user_agent\n" * (name == "csv")
    result = decode(header + "".join(LINES[name].format(*call) + "\n" for call in CALLS))
    assert (result.column("route"), result.rejected) == (INFERENCE, {})


def test_spans_count_only_inference(stepped):
    agent = stepped()
    requests = listen(agent)
    routes = (otlp.CHAT | {"url.path": path} for _, path, _ in POSTS)
    otlp.send(agent, *(otlp.span(one, traceId=f"{n:032x}") for n, one in enumerate(routes, 1)))
    agent.metrics()
    assert sorted(request.route for request in requests) == sorted(INFERENCE)


def test_instrument_writes_only_inference(tmp_path, monkeypatch):
    monkeypatch.setattr(outbox, "_outboxes", {})
    mock = httpx.MockTransport(lambda _: httpx.Response(200))
    client = httpx.Client(transport=instrument.Transport(mock, destination=tmp_path / "lines"))
    for method, path, agent in CALLS:
        client.request(method, f"http://model.test{path}", headers={"user-agent": agent})
    assert instrument.flush(60)
    assert decode((tmp_path / "lines").read_bytes()).column("route") == INFERENCE


def test_what_an_application_chose_to_measure_counts_whatever_its_route(tmp_path, monkeypatch):
    monkeypatch.setattr(outbox, "_outboxes", {})
    lines, mock = tmp_path / "lines", httpx.MockTransport(lambda _: httpx.Response(500))
    client = httpx.Client(transport=instrument.Transport(mock, destination=lines, paths=["/tokenize"]))
    client.post("http://model.test/tokenize")
    with instrument.measure(route="/health/diagnose", destination=lines):
        pass
    assert instrument.flush(60)
    assert decode(lines.read_bytes()).column("route") == ["/tokenize", "/health/diagnose"]


def test_a_call_that_used_the_model_or_has_a_label_for_a_route_counts():
    lines = [{"route": "/ping", "output_tokens": 5}, {"route": "/live", "ttft_ms": 5}, {"route": "health"}]
    assert len(decode(jsonl(*(line | {"status": 200} for line in lines))).requests) == 3


@pytest.mark.parametrize("others", [["a", None], ["a", 5, {"b": 1}], ["inferslo-1"] * 3000])
def test_a_probe_is_known_by_its_request_id(others):
    ids = [*others, new_request_id(), *others]
    assert len(decode(jsonl(*({"request_id": one, "status": 200} for one in ids))).requests) == 2 * len(
        others
    )


def test_a_scanners_paths_are_not_routes():
    lines = ({"method": method, "path": "/wp-admin", "status": 404} for method in ("GET", "POST"))
    assert decode(jsonl(*lines)).column("route") == [None, "/wp-admin"]


SPELLINGS = ["Café Corp", "Cafe\u0301\u00a0Corp", " Café  Corp\u200b", "\ufeffCafé\tCorp"]


def test_labels_that_look_alike_are_one_value():
    assert set(decode(jsonl(*({"status": 200, "tenant": one} for one in SPELLINGS))).column("tenant")) == {
        "Café Corp"
    }
    assert {as_agent_sees({"tenant": one})["tenant"] for one in SPELLINGS} == {"Café Corp"}
    assert decode(jsonl({"status": 200}), labels={"tenant": SPELLINGS[1]}).column("tenant") == ["Café Corp"]


def test_a_match_finds_its_value_however_either_is_spelt(cli, tmp_path):
    (tmp_path / "app.log").write_text(jsonl(*({"status": 500, "tenant": one} for one in SPELLINGS)))
    objective = '{name: a, kind: availability, target: 99%, match: {tenant: "Cafe\\u0301\\u00a0Corp"}}'
    (tmp_path / "inferslo.yaml").write_text(f"objectives: [{objective}]")
    (found,) = cli("report", "app.log", "--config", "inferslo.yaml", "--format", "json").json()["objectives"]
    assert found["total"] == len(SPELLINGS)


def test_a_request_that_is_no_http_request_line_is_no_route():
    result = decode(
        jsonl({"status": 200, "request": "/imagine my secret"}, {"status": 200, "request": {"a": 1}})
    )
    assert (len(result.requests), "secret" in repr(result.requests)) == (2, False)
