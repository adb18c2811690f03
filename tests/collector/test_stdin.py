import os
import pty

import pytest

from inferslo.collector.stdin import Stdin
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
