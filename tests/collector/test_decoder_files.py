"""Whole files: how they are saved, what is wrong with their lines, and published data."""

import json
import tracemalloc

import numpy as np
import pytest

from inferslo.collector.decoder import decoders
from inferslo.collector.files import LogFile
from inferslo.collector.framing.encoding import to_utf8
from inferslo.config.limits import Limits
from inferslo.config.sources import Reading, Source
from inferslo.records import Outcome
from tests.support.decoding import Result, decode, jsonl
from tests.support.needs import reference_data

RECORDS = [
    {"ts": "2026-03-14T12:00:00Z", "model": "é", "input_tokens": 1500, "latency_ms": 2400.5, "status": "ok"},
    {"ts": "2026-03-14T12:00:01Z", "model": "b c", "input_tokens": 7, "latency_ms": 1.234, "status": "504"},
]
ONE, TWO = (json.dumps(record, ensure_ascii=False) for record in RECORDS)
UNTIMED = [json.dumps({key: value for key, value in record.items() if key != "ts"}) for record in RECORDS]
HEADER = "ts,model,input_tokens,latency_ms,status\n"
ROWS = ["2026-03-14T12:00:00Z,é,1500,2400.5,ok\n", "2026-03-14T12:00:01Z,b c,7,1.234,504\n"]
SAVED = {
    "blank lines": f"\n{ONE}\n  \n\n{TWO}",
    "joined files": f"{ONE}\n\ufeff{TWO}\n",
    "hole": f"{ONE}\n\0\0\0{TWO}\n",
    "array": f"[{ONE}, null,{TWO}]",
    "unclosed array": f"[\n{ONE},\n{TWO},\n",
    "pretty array": json.dumps(RECORDS, indent=2),
    "pretty objects": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "prefix": f"2026-03-14 12:00:00,000Z INFO: {UNTIMED[0]}\n[2026-03-14T12:00:01Z] {UNTIMED[1]}\n",
    "logfmt": 'ts=2026-03-14T12:00:00Z model="\\u00e9" input_tokens=1500 latency=2400.5ms status=ok\n'
    '2026-03-14T12:00:01Z INFO done model="b c" input_tokens=7 latency_ms=1.234 status=504 q="a ts=0"\n',
    "csv": HEADER + "".join(ROWS),
    "tsv": (HEADER + "".join(ROWS)).replace(",", "\t"),
    "sep line": "sep=|\n" + (HEADER + "".join(ROWS)).replace(",", "|"),
    "title and total": f"Latency, March\n,,,,\n{HEADER}{ROWS[0]},,,,\n{ROWS[1]}Total,,1507,2401.734,\n",
    "repeated header": HEADER + ROWS[0] + HEADER + ROWS[1],
    "row of units": "ts,model,input_tokens,latency,status\n,,,[ms],\n" + "".join(ROWS),
    "german": "Date;Time;Model;Input Tokens;Latency (ms);Status\n"
    "14.03.2026;12:00:00;é;1.500;2.400,5;ok\n14.03.2026;12:00:01;b c;7;1,234;504\n",
    "quotes": 'Timestamp,Model,Prompt,Prompt tokens,"Duration, ms",Status\n'
    '3/14/2026 12:00:00 PM,é,"say ""hi"",\n\n1,2,3,4,5,ok","1,500","2,400.5",ok\n'
    '3/14/2026 12:00:01 PM,b c,a 5" disk,7,1.234,504\n',
}


@pytest.mark.parametrize("saved", SAVED)
def test_files_as_people_save_them_read_like_clean_ones(saved):
    clean = decode(jsonl(*RECORDS)).requests
    assert len(clean) == 2
    for encoding, newline in (
        ("utf-8", "\n"),
        ("utf-8-sig", "\r\n"),
        ("utf-16", "\r\n"),
        ("utf-16-le", "\r"),
        ("utf-32", "\n"),
    ):
        result = decode(to_utf8(SAVED[saved].replace("\n", newline).encode(encoding)))
        assert (result.requests, result.rejections) == (clean, [])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be", "utf-32-le", "cp1252"])
@pytest.mark.parametrize("block_bytes", [999, 2**21])
def test_a_saved_file_is_read_in_its_encoding(tmp_path, encoding, block_bytes):
    (path := tmp_path / "a.csv").write_bytes((HEADER + ROWS[0] * 2000).encode(encoding))
    source, result = Source(path=str(path)), Result()
    for decoded in LogFile(source, path).decode(decoders(Limits())(source, None), block_bytes):
        result.add(decoded)
    assert (result.column("model"), result.rejected) == (["é"] * 2000, {})


@pytest.mark.parametrize("damage", [b"\xe9\n", b"\0" * 4096, b"\0" * 4095 + b"\xe9\n"])
def test_damage_does_not_change_the_encoding_of_a_file(damage):
    content = damage + f"{ONE}\n".encode() * 20
    assert to_utf8(content) == content


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be"])
@pytest.mark.parametrize("before", ["", f"{ONE}\n"], ids=["alone", "appended"])
def test_a_followed_log_in_a_wide_encoding_is_rejected_with_the_cause(encoding, before):
    data = before.encode() + f"{ONE}\r\n{TWO}\r\n".encode(encoding)
    result = decode(data)
    assert (len(result.requests), result.rejected) == (bool(before), {"wrong_encoding": 2})
    assert "UTF-16" in result.messages
    assert decode(data, cuts=range(0, len(data), 7), restart=True).rejected == result.rejected


@pytest.mark.parametrize("document", [False, True])
def test_a_utf16_snapshot_of_the_first_release_resumes_with_the_cause(document):
    stored = {"encoding": "utf-16-le", "document": document, "line": 9, "format": "json"}
    decoder = decoders(Limits())(Reading(), json.dumps(stored).encode())
    decoded = decoder.feed(f"{ONE}\n".encode("utf-16-le"))
    assert [(one.line, one.reason) for one in decoded.rejections] == [(9, "wrong_encoding")]
    assert decoder.feed(f"{ONE}\n".encode()).requests == 1


def test_bad_lines_are_counted_by_line_and_cost_no_good_one():
    deep = '{"status":"ok","a":' + "[" * 100 + "]" * 100 + "}"
    lines = [ONE[:30], ONE, ONE + TWO, "[1]", "{}", deep, "x" * 2000, '{"a":' * 200, TWO]
    result = decode("\n".join(lines), limits={"line_size": 1024})
    assert len(result.requests) == 2
    assert {rejection.line: rejection.reason for rejection in result.rejections} == {
        **dict.fromkeys((1, 3, 4, 8), "invalid_json"),
        5: "not_a_request",
        6: "too_deep",
        7: "too_long",
    }


def test_a_broken_element_costs_no_other():
    result = decode(f'[\n{ONE[:12]}\n{ONE},\n{{"a": 1,\n{TWO}\n]')
    assert len(result.requests) == 2
    assert [rejection.line for rejection in result.rejections] == [2, 4]


def test_bad_rows_cost_no_good_one():
    result = decode(HEADER + ROWS[0][:28] + '\n"' + ROWS[0] + ROWS[1])
    assert result.column("model") == ["b c"]
    assert [(rejection.line, rejection.reason) for rejection in result.rejections] == [
        (2, "invalid_csv"),
        (3, "invalid_csv"),
    ]


@pytest.mark.parametrize(
    ("usual", "late"), [('{"status":200}\n', '{"status":200,"TTFT_ms":5}\n'), ("status=200\n", "TTFT_ms=5\n")]
)
def test_a_field_that_first_appears_late_is_read(usual, late):
    text = usual * 3000 + late + usual + late
    assert decode(text, cuts=[5000, len(text) - len(late)]).column("ttft_seconds")[-3:] == [
        0.005,
        None,
        0.005,
    ]


def test_application_log_lines_are_ignored():
    result = decode(jsonl({"level": "info", "msg": "starting"}, RECORDS[0], {"msg": "x", "error": "db down"}))
    assert (len(result.requests), result.ignored, result.messages) == (1, 2, "")


@pytest.mark.parametrize(
    "text",
    [
        '{"spent":7,"who":"alice"}',
        '{"msg":"alice","spent":7}',
        "spent=7 who=alice",
        "id,spent,who\n1,7,alice",
    ],
)
def test_a_log_with_no_request_names_its_keys_and_the_fix(text):
    result = decode(text)
    assert result.requests == []
    assert "--field" in result.messages
    assert "spent" in result.messages
    assert "alice" not in result.messages
    assert decode(text, fields={"latency_s": "spent"}).column("latency_seconds") == [7]


def test_a_followed_file_in_no_known_format_is_reported_before_it_ends():
    decoder = decoders(Limits())(Reading(), None)
    assert decoder.feed(b"some words\n" * 50).rejected == {"unknown_format": 50}


@pytest.mark.parametrize(("start", "end"), [(b'{"p":"', b'"}\n'), (b'[{"p":"', b'"},')])
def test_an_endless_line_is_dropped_as_it_passes(start, end):
    decoder = decoders(Limits(line_size=65_536))(Reading(), None)
    tracemalloc.start()
    rejected = sum(decoder.feed(data).rejected["too_long"] for data in [start, *[b"x" * 50_000] * 200])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (rejected, decoder.snapshot().held) == (1, 0)
    assert peak < 1_000_000
    assert decoder.feed(end + ONE.encode() + b"\n").requests == 1


def test_the_decoder_says_what_it_detected():
    detected = decode('{"usage":{"prompt_tokens":1},"took_s":2,"host":"a"}').detected
    assert (detected.format, detected.unused_keys) == ("json", ["host"])
    assert detected.mapping == {"input_tokens": ["usage.prompt_tokens"], "latency": ["took_s"]}


def test_the_azure_trace_gives_its_published_totals():
    result = decode(reference_data("azure-llm-2023/AzureLLMInferenceTrace_conv.csv").read_bytes())
    assert (len(result.requests), result.rejected) == (19_366, {})
    assert (sum(result.column("input_tokens")), sum(result.column("output_tokens"))) == (
        22_361_870,
        4_088_665,
    )


@pytest.mark.parametrize("status", [{}, {"status": "error_code"}])
def test_llmperf_gives_its_published_failures_and_latency(status):
    folder = reference_data("llmperf")
    runs = sorted((folder / "individual").iterdir())
    assert len(runs) == 8
    for run in runs:
        summary = json.loads((folder / "summary" / run.name).read_text())
        requests = decode(run.read_bytes(), fields={"latency_s": "end_to_end_latency_s"} | status).requests
        good = [request.latency_seconds for request in requests if request.outcome is Outcome.OK]
        assert len(requests) - len(good) == summary["results_number_errors"]
        assert np.percentile(good, 95) == pytest.approx(summary["results_end_to_end_latency_s_quantiles_p95"])


def test_differences_give_vllms_published_latency():
    run = reference_data("vllm-runs/RTX4090_Llama-3.1-8B")
    result = decode((run / "requests.jsonl").read_bytes(), fields={"latency_s": "last_token_ts-queued_ts"})
    (published,) = (line for line in (run / "summary.txt").read_text().splitlines() if "Latency P95" in line)
    assert round(np.percentile(result.column("latency_seconds"), 95) * 1000, 1) == float(published.split()[2])
