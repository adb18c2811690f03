"""Lines that look like one thing and are another."""

from tests.support.decoding import decode


def test_a_request_whose_first_value_is_a_summarys_word_counts():
    result = decode("prompt,latency_ms,status\nhi,12,ok\nmean,15,error\nTotal,27,\nTotal,27,250\n")
    assert (result.column("latency_seconds"), result.ignored) == ([0.012, 0.015], 2)


def test_logfmt_for_a_terminal_reads_the_same():
    coloured = "\x1b[36mlatency_ms\x1b[0m=\x1b[35m12\x1b[0m \x1b[36mstatus\x1b[0m=\x1b[35m504\x1b[0m\n"
    assert decode(coloured * 2) == decode("latency_ms=12 status=504\n" * 2)


def test_a_spans_fields_are_not_taken_for_logfmt():
    span = 'INFO embed{total_time="9ms" queue_time="1ms" inference_time="8ms"}: router:'
    assert decode(f"{span} Success\n").rejected == {"unknown_format": 1}
    assert decode(f"{span} done status=504 latency_ms=5\n").column("latency_seconds") == [0.005]
