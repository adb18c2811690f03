"""Every server's format, on logs of the shape that its source writes."""

import json
import random
from dataclasses import replace

import pytest

from inferslo.collector.framing.encoding import to_utf8
from inferslo.records import Request
from tests.support.decoding import decode
from tests.support.server_logs import (
    LITELLM,
    MARKER,
    NOON,
    SAMPLES,
    VLLM,
    cri,
    docker,
    lines,
    litellm_payload,
    nginx,
    prefixed,
)

each_sample = pytest.mark.parametrize("sample", SAMPLES.values(), ids=SAMPLES)
CHAT = "/v1/chat/completions"
USAGE = {"input_tokens": 120, "output_tokens": 50, "ttft_seconds": 0.5}
TGI = Request(
    ts=NOON + 2.502169, route="/generate", latency_seconds=2.0152, queue_wait_seconds=0.0002, output_tokens=50
)
ENDED = Request(ts=NOON + 2.5, latency_seconds=2.5)
SGLANG = replace(ENDED, queue_wait_seconds=0.25, cached_input_tokens=100, request_id="a1", **USAGE)
ENVOY = replace(ENDED, route=CHAT, request_id="r1")
ACCESS = replace(ENDED, ts=NOON + 2, route=CHAT)
OPENAI = {"model": "gpt-4o-mini", "provider": "openai", **USAGE}
FIRST = {
    **dict.fromkeys(("tgi", "tgi-colour", "tgi-json"), TGI),
    **dict.fromkeys(("sglang-text", "sglang-export"), SGLANG),
    **dict.fromkeys(("envoy", "istio", "envoy-json"), ENVOY),
    **dict.fromkeys(("ollama", "nginx"), ACCESS),
    **dict.fromkeys(
        ("torchserve", "torchserve-file"), replace(ENDED, route="/predictions/{model}", model="resnet-18")
    ),
    **dict.fromkeys(("alb", "traefik"), replace(ENDED, route=CHAT)),
    **dict.fromkeys(("uvicorn", "vllm"), Request(route=CHAT)),
    "bentoml": ACCESS,
    "kserve": Request(ts=NOON + 2.5, route=CHAT),
    "ray-serve": ENVOY,
    "tei": replace(ENDED, route="/v1/embeddings", queue_wait_seconds=0.0002),
    "sglang": replace(SGLANG, stream=True),
    "litellm": replace(
        ENDED, route="acompletion", stream=True, cost_usd=0.002, request_id="chatcmpl-1", **OPENAI
    ),
    "envoy-ai-gateway": replace(ENVOY, **OPENAI),
    "ingress-nginx": replace(ACCESS, request_id="ab" * 16),
}


def outcomes(result):
    return " ".join(outcome.word for outcome in result.column("outcome"))


@each_sample
def test_format_is_detected_and_each_request_counts_once(sample):
    result = decode(sample.text)
    assert (result.detected.format, result.detected.wrapper) == (sample.format, None)
    assert outcomes(result) == sample.outcomes
    assert not result.rejected
    assert result.ignored == sample.text.count("\n") - len(result.requests)
    assert decode(sample.text, format=sample.format) == result


@pytest.mark.parametrize("name", FIRST)
def test_every_field_that_the_log_has_is_read_and_no_other(name):
    assert decode(SAMPLES[name].text).requests[0] == FIRST[name]


@each_sample
@pytest.mark.parametrize("wrap", [str.encode, lambda text: cri(text, 90)], ids=["bare", "cri"])
def test_cuts_and_restarts_change_nothing(sample, wrap):
    data = wrap(sample.text)
    whole, cuts = decode(data), random.Random(1).sample(range(len(data)), 60)
    assert decode(data, cuts=cuts) == whole
    resumed = decode(data, cuts=cuts, restart=True)
    assert resumed == whole
    assert MARKER not in repr(resumed) + repr(resumed.states)


@each_sample
@pytest.mark.parametrize(
    "wrap",
    [
        cri,
        lambda text: docker(text, 70),
        lambda text: prefixed("llm-1  | ", text),
        lambda text: to_utf8(text.replace("\n", "\r\n").encode("utf-16")),
    ],
    ids=["cri", "docker", "compose", "utf-16"],
)
def test_it_reads_the_same_however_it_was_saved(sample, wrap):
    def undated(result):
        return [replace(request, ts=None) for request in result.requests]

    wrapped = decode(wrap(sample.text))
    assert undated(wrapped) == undated(decode(sample.text))
    assert not wrapped.rejected


@each_sample
def test_damage_never_raises_or_shows_content(sample):
    chance, rows = random.Random(2), sample.text.splitlines()[-60:]
    junk = ["", '"', "{", "[" * 3000, "null", "-1", "9" * 5000, "\x00", " ", "[]", "true"]
    for _ in range(300):
        row = chance.choice(rows[:60])
        start = chance.randrange(len(row))
        rows.append(row[:start] + chance.choice(junk) + row[start + chance.choice([0, 1, 4, 9999]) :])
    result = decode(lines(*rows), format=sample.format)
    assert result.requests
    assert MARKER not in result.messages


@pytest.mark.parametrize("name", ["tgi-json", "sglang-export", "litellm", "envoy-ai-gateway"])
def test_values_of_the_wrong_type_never_raise(name):
    record = json.loads(SAMPLES[name].text.splitlines()[name == "tgi-json"])
    odd = [{**record, key: value} for key in record for value in (None, [], {"a": [1]}, True, -1, "x")]
    assert decode(lines(record, *odd)).requests


@pytest.mark.parametrize(
    ("name", "row"),
    [("tgi", 1), ("tgi-json", 1), ("sglang", 4), ("ollama", 2), ("litellm", 0), ("envoy", 1), ("nginx", 1)],
)
def test_a_request_line_that_is_cut_short_is_rejected(name, row):
    text = SAMPLES[name].text
    line = text.splitlines()[row]
    result = decode(text + lines(line[: line.rfind("queue_time")] if name == "tgi" else line[:70]))
    assert result.rejected == {"damaged_line": 1}
    assert outcomes(result) == SAMPLES[name].outcomes


def test_ids_and_guesses_do_not_become_routes():
    assert set(decode(SAMPLES["envoy"].text).column("route")) == {CHAT, "/v1/threads/{id}/runs"}
    assert set(decode(SAMPLES["nginx"].text).column("route")) == {CHAT, None}


@pytest.mark.parametrize(
    "after",
    [
        " 2.500",
        ' "-" 2.500 1.000',
        ' "1.111 rt=1.111" 2.500',
        ' urt="1.000" rt=2.500',
        ' 1.000 request_time="2.500"',
    ],
)
def test_nginx_finds_the_request_time_where_people_put_it(after):
    assert set(decode(nginx(after)).column("latency_seconds")) == {2.5}


@pytest.mark.parametrize("after", ["", " 2.500"])
def test_nginx_says_what_to_add_only_if_it_has_no_duration(after, cli, tmp_path):
    (tmp_path / "access.log").write_text(nginx(after))
    assert ("add $request_time" in " ".join(cli("inspect", "access.log").out.split())) == (not after)


def test_a_remapped_status_wins_over_the_formats_reading_of_it():
    assert outcomes(decode(SAMPLES["torchserve"].text, statuses={"503": "overloaded"})).startswith(
        "ok overloaded"
    )


def test_litellm_has_ttft_only_for_streams_that_began():
    assert decode(lines(*LITELLM)).column("ttft_seconds") == [0.5, *[None] * 6]


def test_a_json_formats_other_keys_can_be_mapped():
    fields = {"tenant": "metadata.user_api_key_team_alias", "model": "model_group"}
    (request,) = decode(lines(litellm_payload()), fields=fields).requests
    assert request == replace(FIRST["litellm"], tenant="search", model="chat")


def test_a_wrappers_time_beats_a_local_one_unless_the_zone_is_given():
    data = cri(SAMPLES["ollama"].text)
    assert decode(data).requests[0].ts == pytest.approx(NOON + 9.123456, abs=1e-5)
    assert decode(data, timezone="Europe/Berlin").requests[0].ts == NOON + 2 - 3600


def test_sglang_without_its_request_log_says_what_to_switch_on():
    result = decode("[2026-03-01 12:00:00] server_args=ServerArgs(port=1, log_requests=False, x=1)\n")
    assert "--log-requests" in result.messages


def test_a_gateways_keys_are_read_although_its_first_line_lacks_them():
    text = SAMPLES["envoy-json"].text + SAMPLES["envoy-ai-gateway"].text
    assert decode(text).requests[7] == FIRST["envoy-ai-gateway"]


def test_sglang_text_with_values_that_only_python_spells():
    text = SAMPLES["sglang-text"].text
    odd = text.replace("'status_code': 503", "'status_code': <HTTPStatus.X: 503>").replace(
        "'length': 50", "'x': (1,)"
    )
    assert decode(odd) == decode(text)


UVICORN = lines('INFO:     10.0.0.1:5 - "POST /chat HTTP/1.1" 200 OK')


@pytest.mark.parametrize("text", [VLLM, UVICORN])
def test_access_lines_give_availability_and_say_what_they_cannot_see(text, cli, tmp_path):
    (tmp_path / "server.log").write_text(text + text.replace("200 OK", "500 Internal Server Error"))
    result = cli("report", "server.log", "--format", "json")
    report = result.json()
    assert [objective["state"] for objective in report["objectives"]] == ["missed", "unmeasurable"]
    assert "a stream that breaks" in str(report["completeness"]["blind_spots"])
    assert MARKER not in result.err + result.out


@pytest.mark.parametrize("prefix", ["", "2026-03-01T12:00:00Z INFO app: "])
@pytest.mark.parametrize("line", ['{"latency_ms": 5, "status": 500}', "latency_ms=5 status=500"])
def test_request_lines_among_access_lines_are_read(prefix, line):
    text = (VLLM + lines(prefix + line)) * 3
    result = decode(text)
    assert (outcomes(result), result.ignored, result.rejected) == ("error error error", 9, {})
    assert decode(text, cuts=range(0, len(text), 50), restart=True) == result


def envoy_json(**keys):
    usual = {"start_time": NOON, "response_code": 200, "response_flags": "-", "duration": 4}
    return lines(usual | keys)


def test_envoys_dash_for_an_absent_header_does_not_hide_the_path():
    absent = {"x-envoy-origin-path": "-"}
    text = envoy_json(method="GET", path="/health", **absent) + envoy_json(method="POST", path=CHAT, **absent)
    assert decode(text).column("route") == [CHAT]


def test_envoys_tcp_connections_are_not_failed_requests():
    result = decode(envoy_json(method=None, path=None, response_code=0))
    assert (result.requests, result.ignored, result.notices) == ([], 1, {})


def test_envoy_with_other_key_names_says_that_health_checks_count():
    assert "health checks count" in decode(envoy_json(request_path="/health")).messages


def test_a_stream_that_envoy_reset_is_not_a_success():
    assert outcomes(decode(envoy_json(method="POST", path=CHAT, response_flags="LR"))) == "error"


@pytest.mark.parametrize(
    ("message", "expected"),
    [("no permits available", "overloaded"), ("Failed to send event.", "cancelled"), ("No tokenizer", "")],
)
def test_tgis_failures_count_outside_a_span_if_they_are_of_one_request(message, expected):
    line = f"2026-03-01T12:00:04.000000Z ERROR text_generation_router::server: src/server.rs:1: {message}"
    assert outcomes(decode(lines(line))) == expected


def test_tgis_micro_sign_survives_an_editor():
    text = SAMPLES["tgi"].text
    assert decode(text.encode("cp1252")) == decode(text.replace("µ", "\u03bc")) == decode(text)


@pytest.mark.parametrize(
    ("first", "expected"),
    [
        ("ReqTimeStats(rid=z, input_len=5): queue_duration=1.00ms, forward_duration=2.00ms", ""),
        ("Request is disconnected from the client side (type 1). Abort request obj.rid='z'", "cancelled "),
    ],
)
def test_a_rotated_sglang_log_may_start_with_any_of_its_lines(first, expected):
    result = decode(lines(f"[2026-03-01 12:00:00] {first}") + SAMPLES["sglang"].text)
    assert (result.detected.format, outcomes(result)) == ("sglang", expected + SAMPLES["sglang"].outcomes)


def test_an_unknown_finish_reason_of_sglang_is_reported():
    result = decode(lines({"e2e_latency": 1, "finish_reason": {"type": "evicted"}}))
    assert (outcomes(result), result.notices) == ("error", {"unknown_status": 1})


def test_a_request_line_that_vllm_has_prefixed_is_read():
    assert outcomes(decode(VLLM + lines('(APIServer pid=1) {"latency_ms": 5, "status": 500}'))) == "error"


def test_the_ingress_controllers_own_lines_may_come_first():
    own = lines('W0301 12:00:00.000000       7 controller.go:1214] Service "a/b" has no active Endpoint.')
    result = decode(own * 30 + SAMPLES["ingress-nginx"].text)
    assert (outcomes(result), result.rejected) == (SAMPLES["ingress-nginx"].outcomes, {})
