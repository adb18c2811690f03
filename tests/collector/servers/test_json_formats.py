"""The declared JSON formats. Only Ray Serve's lines are real: the others are laid out like public samples."""

import json
from dataclasses import replace

import pytest

from inferslo.records import Outcome, Request
from tests.support.decoding import decode, jsonl
from tests.support.needs import ROOT, reference_data
from tests.support.server_logs import NOON

START, END, CHAT = "2026-03-01T12:00:00Z", "2026-03-01T12:00:02.5Z", "/v1/chat/completions"
ACCESS = Request(ts=NOON + 2.5, latency_seconds=2.5, route=CHAT)


def traefik(method="POST", path=CHAT, status=200):
    return {"DownstreamStatus": status, "Duration": 2_500_000_000, "OriginStatus": 200, "StartUTC": START} | {
        "RequestMethod": method,
        "RequestPath": path,
        "level": "info",
        "msg": "",
    }


def caddy(method="POST", path=CHAT, status=200):
    request = {"method": method, "uri": path, "headers": {"User-Agent": ["curl"]}}
    return {
        "ts": NOON + 2.5,
        "logger": "http.log.access.log0",
        "request": request,
        "duration": 2.5,
        "status": status,
    }


def kong(method="POST", path=CHAT, status=200):
    return {"started_at": NOON * 1000, "request": {"method": method, "uri": path}} | {
        "response": {"status": status},
        "latencies": {"request": 2500, "proxy": 2400},
    }


def case(name):
    return next((ROOT / "tests/collector/cases" / name).glob("input.*")).read_text()


def words(result):
    return " ".join(outcome.word for outcome in result.column("outcome"))


@pytest.mark.parametrize(("name", "line"), [("traefik-json", traefik), ("caddy", caddy), ("kong", kong)])
def test_a_proxys_log(name, line):
    banner = {"level": "info", "msg": "starting"}
    text = jsonl(banner, line(), banner, line("GET", "/health"), line(status=504))
    result = decode(text + json.dumps(line())[:-9] + "\n")
    assert (result.detected.format, result.ignored, result.rejected) == (name, 3, {"damaged_line": 1})
    assert result.requests[0] == ACCESS
    assert words(result) == "ok timeout"
    assert "some_failures" in {spot.hides for spot in result.detected.blind_spots}


def test_caddys_error_line_does_not_count_its_request_twice():
    error = caddy(status=502) | {"logger": "http.log.error.log0"}
    assert words(decode(jsonl(error, caddy(status=502)))) == "error"


def test_a_source_can_map_and_choose_by_any_other_key():
    text = jsonl(
        traefik() | {"RouterName": "llm", "ClientUsername": "acme"}, traefik() | {"RouterName": "shop"}
    )
    result = decode(text, where={"RouterName": "llm"}, fields={"tenant": "ClientUsername"})
    assert result.requests == [replace(ACCESS, tenant="acme")]


def test_ray_serves_real_log_shows_what_its_client_saw_but_for_a_timeout():
    folder = reference_data("captures/ray-serve-2.61.0")
    truth = [
        one
        for one in map(json.loads, (folder / "truth.jsonl").read_text().splitlines())
        if one["path"] == "/json"
    ]
    text = (folder / "replica-json.log").read_bytes()
    result = decode(text, cuts=range(0, len(text), 500), restart=True)
    assert [one["case"] for one in truth] == ["ok", "ok", "stream", "raise", "bad", "hang", "cut", "leave"]
    assert words(result) == "ok ok ok error invalid cancelled error cancelled"
    for request, seen in zip(result.requests[:3], truth, strict=False):
        assert request.latency_seconds == pytest.approx(seen["latency_ms"] / 1000, abs=0.1)
    assert "logs a timeout as cancelled" in str(decode(text).detected.blind_spots)


def bedrock(**keys):
    return {"schemaType": "ModelInvocationLog", "timestamp": START, "modelId": "m", **keys}


def test_a_bedrock_stream_has_its_times_and_its_cache_in_its_last_event():
    metrics = {"invocationLatency": 2500, "firstByteLatency": 500}
    metrics |= {"cacheReadInputTokenCount": 900, "cacheWriteInputTokenCount": 50}
    body = [{"type": "message_start"}, {"type": "message_stop", "amazon-bedrock-invocationMetrics": metrics}]
    (one,) = decode(
        jsonl(bedrock(input={"inputTokenCount": 10}, output={"outputTokenCount": 7, "outputBodyJson": body}))
    ).requests
    assert (one.latency_seconds, one.ttft_seconds) == (2.5, 0.5)
    assert (one.input_tokens, one.cached_input_tokens, one.cache_write_tokens) == (960, 900, 50)


def test_bedrocks_error_codes():
    codes = ("Validation", "AccessDenied", "Throttling", "ModelTimeout", "ServiceUnavailable", "ModelError")
    result = decode(jsonl(*(bedrock(errorCode=f"{code}Exception") for code in codes)))
    assert words(result) == "invalid invalid overloaded timeout overloaded error"


def test_azures_other_categories_are_not_requests():
    line = json.loads(case("azure-openai-diagnostics").splitlines()[0])
    result = decode(json.dumps({"records": [line | {"category": "AzureOpenAIRequestUsage"}, line]}))
    assert [(one.model, one.provider, one.stream) for one in result.requests] == [("gpt-4o", "azure", False)]


def test_litellms_rows_are_in_utc_and_a_zero_is_a_price_only_from_its_cache():
    row = {"call_type": "acompletion", "spend": 0, "startTime": "2026-03-01 12:00:00", "status": "success"}
    row |= {"endTime": "2026-03-01 12:00:02.5", "completionStartTime": "2026-03-01 12:00:00.5"}
    result = decode(jsonl(row, row | {"cache_hit": "True"}), timezone="Asia/Tokyo")
    first = Request(ts=NOON + 2.5, latency_seconds=2.5, ttft_seconds=0.5, route="acompletion")
    assert result.requests == [first, replace(first, cost_usd=0)]


@pytest.mark.parametrize("name", ["k6-csv", "openrouter-csv", "litellm-spend-csv", "burstgpt"])
def test_a_declared_csv_reads_the_same_with_its_header_in_capitals(name):
    header, _, rows = case(name).partition("\n")
    assert decode(f"{header.upper()}\n{rows}") == decode(f"{header}\n{rows}")


def test_the_point_in_a_time_is_not_the_tables_decimal_mark():
    text = "start_time;end_time;input_tokens\n2026-03-01T12:00:00.100Z;2026-03-01T12:00:02.600Z;2.200\n"
    assert [(one.latency_seconds, one.input_tokens) for one in decode(text).requests] == [(2.5, 2200)]


@pytest.mark.parametrize(("more", "said"), [({}, True), ({"bytes_sent": 0}, False)])
def test_envoy_without_bytes_sent_says_that_it_cannot_see_a_frozen_stream(more, said, cli, tmp_path):
    line = {"start_time": START, "method": "POST", "path": CHAT, "response_code": 200, "response_flags": "DC"}
    (tmp_path / "a.log").write_text(jsonl(line | {"duration": 12_000} | more))
    report = cli("report", "a.log", "--format", "json").json()
    assert ("bytes_sent" in str(report["completeness"]["blind_spots"])) == said
    assert report["outcomes"]["timeout"] == (not said)


def test_ollamas_chunks_are_not_requests_and_its_replies_cannot_show_a_failure():
    chunk = {"model": "m", "created_at": START, "response": "a", "done": False}
    result = decode(jsonl(chunk, chunk) + case("ollama-api-replies"))
    assert (len(result.requests), result.ignored, result.rejected) == (5, 2, {})
    assert "failures" in {spot.hides for spot in result.detected.blind_spots}


def test_an_applications_line_that_copies_ollamas_keys_keeps_its_own_status():
    line = {"model": "m", "created_at": START, "done": True, "status": 500, "latency_ms": 5}
    assert decode(jsonl(line)).column("outcome") == [Outcome.ERROR]


CASES = "aiperf-jsonl azure-openai-diagnostics bedrock-invocation kong-ai langfuse-observations"


@pytest.mark.parametrize("name", CASES.split())
def test_values_of_the_wrong_type_never_raise(name):
    record = json.loads(case(name).splitlines()[1])
    odd = [{**record, key: value} for key in record for value in (None, [], {"a": [1]}, True, -1, "x", "[")]
    result = decode(jsonl(record, *odd))
    assert len(result.requests) + result.ignored + result.rejected.total() == len(odd) + 1


@pytest.mark.parametrize("name", ["k6-csv", "openrouter-csv", "litellm-spend-csv", "burstgpt"])
def test_a_declared_csv_reads_the_same_across_restarts(name):
    text = case(name)
    assert decode(text, cuts=range(0, len(text), 70), restart=True) == decode(text)
