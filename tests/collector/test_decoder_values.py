"""What each field's values mean."""

import math

import pytest
from pydantic import ValidationError

from inferslo.collector.decoder import check_reading
from inferslo.config.sources import Reading
from inferslo.errors import UsageError
from inferslo.records import Outcome, Request
from tests.support.decoding import decode, jsonl, read_one

NOON = 1772366400.0
TRACEPARENT = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"


def test_every_field_of_the_request_line():
    same = {"route": "/chat", "model": "m", "provider": "p", "tenant": "t", "priority": "low", "stream": True}
    same |= {"input_tokens": 1500, "output_tokens": 0, "cached_input_tokens": 7, "cost_usd": 0.25}
    same |= {"cold_start": False, "degraded": True, "request_id": "a1", "traceparent": TRACEPARENT}
    line = {
        "ts": "2026-03-01T12:00:00.5Z",
        "queue_wait_ms": 0,
        "ttft_ms": 800,
        "latency_ms": 3000,
        "status": 504,
    }
    assert read_one(same | line) == Request(
        outcome=Outcome.TIMEOUT,
        ts=NOON + 0.5,
        queue_wait_seconds=0,
        ttft_seconds=0.8,
        latency_seconds=3,
        **same,
    )


@pytest.mark.parametrize(
    "record",
    [
        {"latency_s": 2.5},
        {"latency_us": 2_500_000},
        {"Latency (ns)": 2.5e9},
        {"durationMs": "2500"},
        {"LATENCY_MS": "2,500.0"},
        {"latency_ms": "2 500"},
        {"latency_s": "2,5"},
        {"latency": "2.5s"},
        {"latency_s": "2500 ms"},
        {"latency": "2500000µs"},
        {"latency": "0m2.5s"},
        {"latency": {"ms": 2500}},
        {"timings": {"latency_ms": 2500}},
        {"latency": 7, "latency_ms": 2500},
        {"latency_ms": None, "duration_ms": 2500},
    ],
)
def test_durations(record):
    assert read_one(record).latency_seconds == 2.5


def test_names_that_only_resemble_ours_are_not_guessed():
    record = {"status": "ok", "prompt_length": 9, "queue": 3, "queues": 2, "db": {"duration_ms": 4}}
    assert read_one(record | {"cache": {"status": "miss"}}) == Request()


def test_a_number_with_no_unit_is_rejected_with_the_fix():
    result = decode(jsonl({"latency": 2.4, "status": "ok"}))
    assert (result.requests, result.rejected) == ([], {"no_unit": 1})
    assert "--field latency_s=latency" in result.messages
    assert read_one({"latency": 2.4}, fields={"latency_s": "latency"}).latency_seconds == 2.4


@pytest.mark.parametrize("value", [math.nan, math.inf, -1, 1e15, 10**400, "NaN", "soon", True, [1]])
def test_an_impossible_value_is_unknown_and_the_request_counts(value):
    result = decode(
        jsonl({"latency_ms": value, "output_tokens": value, "cost_usd": value, "input_tokens": 3})
    )
    assert result.requests == [Request(input_tokens=3)]
    assert result.notices == {"unusable_value": 3}


@pytest.mark.parametrize(
    "ts",
    [
        *(NOON * scale for scale in (1, 1e3, 1e6, 1e9)),
        "1772366400000",
        "2026-03-01T13:00:00+01:00",
        "2026-03-01 04:00:00.000000000-0800",
        "2026-03-01 12:00:00 +0000 UTC",
        "2026/03/01 12:00:00 UTC",
        "20260301T120000Z",
        "01/Mar/2026:14:00:00 +0200",
        "Sun, 01 Mar 2026 12:00:00 GMT",
        "Sun Mar  1 12:00:00 UTC 2026",
        "March 1st, 2026 at 12:00 PM UTC",
        "01.03.2026 12:00:00Z",
        "Mar 1, 2026 @ 12:00:00.000Z",
        "1-Mar-26 12:00 UTC",
        "2026年3月1日 12:00 UTC",
        "Sun Mar 01 2026 13:00:00 GMT+0100 (Central European Standard Time)",
    ],
)
def test_times(ts):
    result = decode(jsonl({"ts": ts, "status": "ok"}) * 30)
    assert (result.column("ts"), result.notices) == ([NOON] * 30, {})


@pytest.mark.parametrize(
    "ts",
    [
        0,
        27536.6,
        "0001-01-01T00:00:00Z",
        "9999-12-31T00:00:00Z",
        "2026-03-01 12:00 EST",
        *(
            "March 2026",
            "Mar 1 12:00:00",
            "Sunday 12:00",
            "260301 12:00:00",
            "2026-14-03 12:00",
            "31/02/2026 12:00",
        ),
    ],
)
def test_an_unusable_time_is_unknown(ts):
    result = decode(jsonl({"ts": ts, "status": "ok"}))
    assert (result.requests, result.notices) == ([Request()], {"unusable_time": 1})


@pytest.mark.parametrize(
    ("time_format", "ts"),
    [
        ("%d/%m/%Y %H.%M.%S", "01/03/2026 13.00.00"),
        ("%Y-%d-%m %H:%M:%S", "2026-01-03 13:00:00"),
        ("%Y%m%d%H%M%S", 20260301130000),
        ("%y%m%d %I:%M %p %z", "260301 02:00 PM +0200"),
        ("%d/%m/%Y %H.%M.%S", "2026-03-01T12:00:00Z"),
    ],
)
def test_a_time_format_decides_how_times_are_read(time_format, ts):
    log = jsonl({"ts": ts, "status": "ok"}, {"status": "ok"}) * 3000
    result = decode(log, time_format=time_format, timezone="Europe/Berlin")
    assert (result.column("ts"), result.notices) == ([NOON, None] * 3000, {})


def test_a_time_that_contradicts_the_time_format_is_not_guessed_at():
    result = decode(jsonl({"ts": "3/14/2026 12:00", "status": "ok"}), time_format="%d/%m/%Y %H:%M")
    assert (result.requests, result.notices) == ([Request()], {"unusable_time": 1})


@pytest.mark.parametrize(
    "time_format", ["yyyy-MM-dd HH:mm", "%b %d %H:%M:%S", "%Y-%m-%d %I:%M", "%Y-%m-%d %H:%M %Z", "%Y %Y", "%"]
)
def test_a_time_format_that_cannot_give_a_time_is_refused(time_format):
    with pytest.raises(ValidationError, match="time_format"):
        Reading(time_format=time_format)


def test_a_zoneless_time_is_utc_with_a_notice_unless_a_zone_is_set():
    text = jsonl({"ts": "2026-03-01 12:00:00", "status": "ok"})
    assumed, told = decode(text), decode(text, timezone="Europe/Berlin")
    assert (assumed.column("ts"), assumed.notices) == ([NOON], {"zoneless_time": 1})
    assert (told.column("ts"), told.notices) == ([NOON - 3600], {})


@pytest.mark.parametrize(
    ("record", "setting", "choices"),
    [
        ({"ts": "01/03/2026 12:00Z"}, "date_order", {"day_first": NOON, "month_first": NOON - 57 * 86_400}),
        ({"latency_s": "1,234"}, "decimal_mark", {"point": 1234, "comma": 1.234}),
    ],
)
def test_what_is_ambiguous_is_rejected_until_a_setting_decides(record, setting, choices):
    record = record | {"status": "ok"}
    result = decode(jsonl(record))
    assert result.requests == []
    for choice, expected in choices.items():
        assert f"{setting}: {choice}" in result.messages
        request = read_one(record, **{setting: choice})
        assert (request.ts or request.latency_seconds) == expected


def test_a_mark_in_a_token_count_groups_thousands():
    counts = ["1,500", "1.500", "1500.0", "1 500", "1500.000"]
    assert decode(jsonl(*({"input_tokens": count} for count in counts))).column("input_tokens") == [1500] * 5


@pytest.mark.parametrize(
    ("outcome", "records"),
    [
        (
            "ok",
            [200, "204", "200 OK", "Success", "succeed", "COMPLETED", True, {"error": ""}, {"error": False}],
        ),
        ("ok", [{"status": "ok", "error": "None"}, {"error_code": 0}, {"error": {}}]),
        ("timeout", [408, 504, "DEADLINE_EXCEEDED", "timed out", {"error": {"message": "Read timed out"}}]),
        ("oom", ["OOM", "OOMKilled", {"status": 200, "error": "torch.OutOfMemoryError: CUDA out of memory"}]),
        ("overloaded", [429, 503, "queue full", "rate_limited", {"error": "Error code: 429 - slow down"}]),
        (
            "error",
            [500, "failed", False, {"error": "no room"}, {"error": True}, {"error": "200 retries failed"}],
        ),
        ("cancelled", [499, "canceled", "client went away"]),
        ("invalid", [400, 404, "prompt too long", {"error": {"code": "context_length_exceeded"}}]),
    ],
)
def test_outcomes(outcome, records):
    records = [record if isinstance(record, dict) else {"status": record} for record in records]
    result = decode(jsonl(*(record | {"latency_ms": 1} for record in records)))
    assert [found.word for found in result.column("outcome")] == [outcome] * len(records)
    assert not result.notices


def test_an_unknown_status_is_an_error_and_is_named_only_if_it_is_a_word():
    result = decode(jsonl({"status": "evicted"}, {"status": "Bearer sk-12345"}))
    assert result.column("outcome") == [Outcome.ERROR] * 2
    assert result.notices == {"unknown_status": 2}
    assert '"evicted"' in result.messages
    assert "sk-" not in result.messages


def test_statuses_can_be_remapped():
    statuses = {429: "invalid", "Evicted": "cancelled", "4xx": "error", -100: "ok"}
    text = jsonl(*({"status": status} for status in ("429", "evicted", 404, -100)))
    words = [outcome.word for outcome in decode(text, statuses=statuses).column("outcome")]
    assert words == ["invalid", "cancelled", "error", "ok"]


@pytest.mark.parametrize(
    ("path", "route"),
    [
        ("/v1/chat?api_key=abc#x", "/v1/chat"),
        ("POST https://user:pw@host:8000/v1/chat HTTP/1.1", "/v1/chat"),
        ("/threads/42/runs/123e4567-e89b-12d3-a456-426614174000", "/threads/{id}/runs/{id}"),
        ("/v1/responses/resp_67ccd2bed1ec8190b14f9", "/v1/responses/{id}"),
        ("/predictions/resnet-18", "/predictions/resnet-18"),
        ("summarise", "summarise"),
    ],
)
def test_routes_lose_queries_and_ids(path, route):
    assert read_one({"path": path, "status": 200}).route == route


def test_labels_are_bounded_and_valid_text():
    line = b'{"status":"ok","model":"a\xffb","tenant":"\\ud800",'
    line += b'"provider":"%s","request_id":"%s","traceparent":"x"}'
    result = decode(line % (b"p" * 300, b"r" * 300))
    expected = Request(model="a\ufffdb", tenant="\ufffd", provider="p" * 200, request_id="r" * 128)
    assert (result.requests, result.notices) == ([expected], {"long_label": 1})


def test_a_sources_labels_fill_in_for_missing_ones():
    result = decode(
        jsonl({"status": 200}, {"status": 200, "model": "b"}), labels={"model": "a", "stream": True}
    )
    assert (result.column("model"), result.column("stream")) == (["a", "b"], [True, True])


@pytest.mark.parametrize(
    ("fields", "record"),
    [
        ({"latency_seconds": "a.b"}, {"a": {"b": 2.5}}),
        ({"latency_s": "a.b"}, {"a": {"b": 9}, "a.b": 2.5}),
        ({"latency_s": "Took"}, {"took": 2.5, "latency_ms": 1}),
        ({"latency": "spent"}, {"spent": "2.5s"}),
        ({"latency": "spent_ms"}, {"spent_ms": 2500}),
        ({"latency_ms": "x-end-x-start"}, {"x-end": 3500, "x-start": 1000}),
        ({"latency_s": "b-a"}, {"b": 9, "a": 1, "b-a": 2.5}),
        ({"latency": "b - a"}, {"b": "2026-03-01T12:00:02.6Z", "a": NOON + 0.1}),
    ],
)
def test_mapping(fields, record):
    assert read_one(record, fields=fields).latency_seconds == 2.5


def test_a_start_time_is_moved_to_the_end():
    assert read_one({"time": NOON, "latency_s": 30}, fields={"start_ts": "time"}).ts == NOON + 30


def test_a_mapped_key_that_never_appears_is_reported():
    result = decode(jsonl({"status": "ok", "e2e": 2}), fields={"latency_s": "e2ee"})
    assert result.notices == {"missing_key": 1}
    assert "unused keys: e2e" in result.messages


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"fields": {"latncy_ms": "x"}}, "did you mean latency_ms"),
        ({"fields": {"latency_s": "x", "latency_ms": "y"}}, "keep one"),
        ({"fields": {"ts": " "}}, "mapped to nothing"),
        ({"labels": {"modle": "x"}}, "did you mean model"),
        ({"labels": {"stream": "x"}}, "true or false"),
        ({"pattern": "("}, "not a regular expression"),
        ({"pattern": "(a)"}, "no named groups"),
    ],
)
def test_bad_settings_say_the_fix(settings, advice):
    with pytest.raises(ValidationError, match=advice):
        Reading(**settings)


def test_an_unknown_format_is_refused():
    check_reading(Reading(format="JSONL"))
    with pytest.raises(UsageError, match="did you mean logfmt"):
        check_reading(Reading(format="logfnt"))


@pytest.mark.parametrize(
    ("key", "settings"),
    [("success", {}), ("response.Success", {}), ("is_ok", {"fields": {"status": "is_ok"}})],
)
def test_a_key_that_says_whether_it_succeeded_takes_any_spelling_of_true_and_false(key, settings):
    values = [1, 0, "1", "0", 1.0, 0.0, True, False, "yes", "no", "t", "f", 200, 500]
    result = decode(jsonl(*({key: value} for value in values)), **settings)
    assert (result.column("outcome"), result.notices) == ([Outcome.OK, Outcome.ERROR] * 7, {})


def test_one_and_zero_are_unknown_as_a_status_and_can_be_remapped_as_a_success():
    assert decode(jsonl({"status": 1}, {"status": 0})).notices == {"unknown_status": 2}
    assert read_one({"success": 0}, statuses={"0": "timeout"}).outcome == Outcome.TIMEOUT
    assert read_one({"success": 0}, statuses={"false": "timeout"}).outcome == Outcome.TIMEOUT
