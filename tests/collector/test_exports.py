"""Lines inside what a log store or an API exports. The envelopes are invented, in each one's shape."""

import csv
import io
import json
from datetime import UTC, datetime

import pytest

from tests.support.decoding import decode, jsonl
from tests.support.server_logs import NOON, SAMPLES


def stamped(lines):
    return [(NOON + n, line) for n, line in enumerate(lines)]


def utc(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M:%S.000")


def events(lines):
    return [{"timestamp": at * 1000, "message": line, "ingestionTime": 1} for at, line in stamped(lines)]


def loki(lines):
    newest_first = [[f"{at}000000000", line] for at, line in reversed(stamped(lines))]
    streams = [{"stream": {"app": "a"}, "values": newest_first[side::2]} for side in (0, 1)]
    return {"status": "success", "data": {"resultType": "streams", "result": streams, "stats": {}}}


def insights(lines):
    cells = [{"@timestamp": utc(at), "@message": line, "@ptr": "x"} for at, line in reversed(stamped(lines))]
    results = [[{"field": key, "value": value} for key, value in row.items()] for row in cells]
    return {"results": results, "statistics": {}, "status": "Complete"}


def console_csv(lines):
    text = io.StringIO()
    csv.writer(text).writerows(
        [("@timestamp", "@message"), *((utc(at), line) for at, line in stamped(lines))]
    )
    return text.getvalue()


def fluent_bit(lines):
    return [
        json.dumps({"log": f"{line}\n", "stream": "stdout", "kubernetes": {"pod_name": "a"}})
        for line in lines
    ]


EXPORTS = {
    "filter-log-events": lambda lines: json.dumps(
        {"events": events(lines), "searchedLogStreams": []}, indent=4
    ),
    "pages": lambda lines: jsonl({"events": []}, {"events": events(lines), "nextToken": "x"}),
    "subscription": lambda lines: json.dumps({"messageType": "DATA_MESSAGE", "logEvents": events(lines)}),
    "events one to a line": lambda lines: jsonl(*events(lines)),
    "container insights": lambda lines: json.dumps({"events": events(fluent_bit(lines))}),
    "insights": lambda lines: json.dumps(insights(lines), indent=4),
    "insights download": lambda lines: json.dumps(
        [{"@timestamp": utc(at), "@message": line} for at, line in stamped(lines)], indent=4
    ),
    "insights csv": console_csv,
    "loki": lambda lines: json.dumps(loki(lines)),
    "logcli": lambda lines: jsonl(
        *({"labels": {}, "line": line, "timestamp": f"{utc(at)}Z"} for at, line in stamped(lines))
    ),
    "grafana": lambda lines: json.dumps(
        [{"line": line, "timestamp": f"{at}000000000", "fields": {}} for at, line in stamped(lines)]
    ),
}


@pytest.mark.parametrize("export", EXPORTS)
@pytest.mark.parametrize("name", ["nginx", "llama-server", "envoy-json", "tgi"])
def test_any_format_inside_reads_as_it_does_alone(name, export):
    alone = decode(SAMPLES[name].text)
    inside = decode(EXPORTS[export](SAMPLES[name].text.splitlines()))
    assert (inside.detected.format, inside.rejected) == (alone.detected.format, {})
    for column in ("outcome", "latency_seconds", "output_tokens"):
        assert inside.column(column) == alone.column(column) != []


@pytest.mark.parametrize("export", EXPORTS)
def test_a_line_with_no_time_takes_the_exports(export):
    text = EXPORTS[export](["status=200 latency=1s", "status=500 latency=2s"])
    result = decode(text, cuts=range(0, len(text), 50), timezone="Asia/Tokyo")
    assert (result.column("ts"), result.notices) == ([NOON, NOON + 1], {})


ROWS = [{"created_at": NOON, "status_code": code, "duration_ms": 5} for code in (200, 500)]


@pytest.mark.parametrize(
    "page",
    [
        {"data": ROWS, "error": None},
        {"success": True, "result": ROWS, "result_info": {"count": 2}},
        {"status": "ok", "total": 2, "items": ROWS},
        {"records": ROWS},
    ],
)
@pytest.mark.parametrize("indent", [None, 2])
def test_a_page_of_rows_is_its_rows(page, indent):
    assert [outcome.word for outcome in decode(json.dumps(page, indent=indent)).column("outcome")] == [
        "ok",
        "error",
    ]


def test_a_page_beyond_a_block_loses_nothing():
    assert len(decode(json.dumps({"data": ROWS * 20_000})).requests) == 40_000


@pytest.mark.parametrize(
    "line",
    [
        {"status": 200, "latency_ms": 9, "attempts_made": ROWS},
        {"status": 200, "latency_ms": 9, "events": ROWS},
        {"status": "ok", "results": [{"document": 1}, {"document": 2}]},
        {"status": "ok", "results": []},
        {"object": "list", "data": [{"index": 0}, {"index": 1}], "usage": {"prompt_tokens": 8}},
        {"timestamp": NOON, "message": "request", "status": 200},
    ],
)
def test_a_request_that_holds_an_array_is_one_request(line):
    assert [outcome.word for outcome in decode(jsonl(line)).column("outcome")] == ["ok"]


def test_a_benchmarks_summary_is_not_one_request():
    summary = {"duration": 143.2, "completed": 5, "total_input_tokens": 4350, "mean_ttft_ms": 17.0}
    result = decode(json.dumps(summary))
    assert result.requests == []
    assert "--save-detailed" in result.messages
