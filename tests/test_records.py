"""Requests as rows and as columns."""

from inferslo.records import Batch, Outcome, Request


def test_all_rows_at_once_are_the_rows_that_went_in():
    rows = [
        Request(ts=5.0, input_tokens=0.0, route="/a", stream=False, request_id="r", call_id="c"),
        Request(outcome=Outcome.INVALID, latency_seconds=0.5, will_retry=True, error_kind="x"),
    ]
    assert (Batch.of(rows).requests(), Batch.of([]).requests()) == (rows, [])
