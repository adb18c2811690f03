import os
import pty

import pytest

from inferslo.collector.decoder import decoders
from inferslo.collector.stdin import Stdin
from inferslo.config.limits import Limits
from inferslo.config.sources import Source
from tests.collector.tail.harness import LineDecoder, lines_in, numbered, text


def reading(fd):
    return Stdin(Source(path="-"), LineDecoder, fd)


def drain(stdin):
    lines = []
    while not stdin.ended:
        lines += lines_in(stdin.poll(0))
    return lines


def test_a_pipe_is_read_as_it_fills_and_its_last_line_needs_no_newline():
    out, into = os.pipe()
    stdin = reading(out)
    assert stdin.poll(0) == []
    os.write(into, b"one\ntw")
    assert lines_in(stdin.poll(0)) == ["one"]
    assert not stdin.ended and not stdin.behind
    os.write(into, b"o")
    os.close(into)
    assert drain(stdin) == ["two"]
    assert stdin.poll(0) == []
    assert stdin.checkpoint() is None
    stdin.close()
    assert os.get_blocking(out)
    os.close(out)


def test_a_redirected_file_is_read_a_block_at_a_time(tmp_path):
    lines = numbered("a", 100_000)
    (path := tmp_path / "log").write_bytes(text(lines))
    with path.open("rb") as file:
        stdin = reading(file.fileno())
        first = stdin.poll(0)
        assert stdin.behind
        assert first[0].written_at == path.stat().st_mtime
        assert lines_in(first) + drain(stdin) == lines


@pytest.mark.timeout(60)
def test_a_terminal_ends_at_control_d():
    keyboard, terminal = pty.openpty()
    stdin = reading(terminal)
    assert stdin.poll(0) == []
    os.write(keyboard, b"typed\n\x04")
    assert drain(stdin) == ["typed"]
    os.close(keyboard)
    os.close(terminal)


def test_input_that_cannot_be_read_is_reported(tmp_path):
    stdin = reading(folder := os.open(tmp_path, os.O_RDONLY))
    assert drain(stdin) == []
    assert "cannot read standard input: Is a directory" in stdin.health()[0].problem
    os.close(folder)


def test_held_lines_that_count_after_a_reload_do_not_count_after_the_next():
    out, into = os.pipe()
    make_decoder, as_logfmt = decoders(Limits()), Source(path="-", format="logfmt")
    stdin = Stdin(Source(path="-", format="csv"), make_decoder, out)
    os.write(into, b'latency_ms,route\n5,"never closed\nlatency_ms=5\n')
    counted = [sum(delivery.decoded.requests for delivery in stdin.poll(0))]
    for _ in range(2):
        earlier, stdin = stdin.unfinished(), Stdin(as_logfmt, make_decoder, out)
        counted.append(stdin.resume(earlier, as_logfmt, make_decoder).decoded.requests)
    assert counted == [0, 1, 0]
    os.close(out)
    os.close(into)
