"""Getting lines to a file or to the agent."""

import os
import subprocess
import sys
import threading

import openai
import pytest

from inferslo.instrument import destinations, dropped_lines, flush, instrument_client, measure, outbox
from tests.instrument.mocks import BREAK, CHAT, MARKER, MESSAGES, ROLE, TOKEN, sse
from tests.support.agent import running_agent
from tests.support.processes import eventually


def write(count=1, **options):
    for _ in range(count):
        with measure(**options):
            pass


def python(code):
    prelude = "import os, multiprocessing\nfrom inferslo.instrument import flush, measure\n"
    prelude += "def write(name, count):\n for _ in range(count):\n  with measure(tenant=name): pass\n"
    return subprocess.run([sys.executable, "-c", prelude + code], capture_output=True, text=True, check=True)


def test_processes_share_a_file_and_each_line_is_there_once_after_fork_and_exit(log):
    python(
        "write('before', 500)\n"
        "fork = multiprocessing.get_context('fork')\n"
        "workers = [fork.Process(target=write, args=(f'worker{n}', 500)) for n in range(3)]\n"
        "[worker.start() for worker in workers]\n"
        "child = os.fork()\n"
        "write('parent' if child else 'child', 500)\n"
        "if child: [worker.join() for worker in workers], os.waitpid(child, 0)\n"
        "else: multiprocessing.process._children.clear()\n"
    )
    names = ["before", "child", "parent", "worker0", "worker1", "worker2"]
    assert sorted(line["tenant"] for line in log.lines()) == sorted(names * 500)


def test_threads_lose_no_line(log):
    threads = [threading.Thread(target=write, args=[200]) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(log.lines()) == 800


def test_rotation_by_renaming_and_by_truncating(log):
    write(2)
    assert len(log.lines()) == 2
    log.path.rename(log.path.with_suffix(".1"))
    write(3)
    assert len(log.lines()) == 3
    os.truncate(log.path, 0)
    write()
    assert len(log.lines()) == 1


def test_lines_wait_while_the_file_cannot_be_written(log, caplog):
    log.path.mkdir()
    write(3)
    eventually(lambda: f"cannot write to {log.path} (Is a directory)" in caplog.text, "the warning")
    assert not flush(0.01)
    log.path.rmdir()
    assert (len(log.lines()), dropped_lines()) == (3, 0)


def test_a_full_queue_drops_and_counts_without_holding_up_the_caller(log, monkeypatch, caplog):
    monkeypatch.setattr(outbox, "MAX_WAITING", 5)
    os.mkfifo(log.path)  # Opening it blocks the writer until there is a reader.
    write(8)
    assert dropped_lines() == 3
    assert caplog.text.count("request lines are being dropped") == 1
    reader = os.open(log.path, os.O_RDONLY | os.O_NONBLOCK)
    assert flush(60)
    assert os.read(reader, 65536).count(b"\n") == 5
    os.close(reader)


def test_a_retry_has_the_same_key_and_body(server):
    server.answer({}, 503)
    server.answer([BREAK])
    server.answer({})
    for _ in range(2):
        write(destination=server.url)
        assert flush(60)
    attempts = [(path, headers["Idempotency-Key"], body) for path, headers, body in server.requests]
    assert attempts[0] == attempts[1] == attempts[2]
    assert attempts[3][1] != attempts[0][1]
    assert (len(attempts), attempts[0][0], dropped_lines()) == (4, "/v1/requests", 0)


@pytest.mark.parametrize(("code", "message"), [(404, "check that it is the agent's"), (503, "(HTTP 503)")])
def test_lines_are_dropped_when_refused_or_too_old_to_retry(server, monkeypatch, caplog, code, message):
    monkeypatch.setattr(outbox, "_GIVE_UP_SECONDS", 0)
    server.answer({}, code)
    write(2, destination=server.url)
    assert flush(60)
    assert dropped_lines() == 2
    assert message in caplog.text


def test_an_agent_that_is_down_holds_up_the_exit_once_and_is_reported(server, monkeypatch):
    server.answer({}, 503)
    monkeypatch.setenv("INFERSLO_DESTINATION", server.url)
    result = python("from inferslo.instrument import outbox\noutbox.EXIT_SECONDS = 0.1\nwrite('a', 4)")
    assert result.stderr.count("stopping with 4 request lines undelivered") == 1


@pytest.mark.parametrize(
    "wrong", ["ftp://127.0.0.1", f"http://me:{MARKER}@127.0.0.1", "http://127.0.0.1:port"]
)
def test_an_unusable_destination_is_reported_and_fails_no_request(caplog, wrong):
    write(destination=wrong)
    assert flush(60)
    assert dropped_lines() == 1
    assert "give a file's path, or a plain URL" in caplog.text
    assert MARKER not in caplog.text


def test_ways_to_spell_a_destination(monkeypatch, tmp_path):
    monkeypatch.delenv("INFERSLO_DESTINATION")
    for spelling in (None, "127.0.0.1:9821", "http://127.0.0.1:9821/", "http://127.0.0.1:9821/v1/requests"):
        assert (
            destinations.destination(destinations.spell(spelling)).name == "http://127.0.0.1:9821/v1/requests"
        )
    monkeypatch.chdir(tmp_path)
    write(destination="new/folder/requests.log")
    monkeypatch.chdir("/")
    assert flush(60)
    assert (tmp_path / "new/folder/requests.log").read_text().count("\n") == 1


def test_the_real_agent_counts_pushes_and_a_planted_marker_appears_nowhere(server, tmp_path, caplog):
    server.answer(CHAT)
    server.answer({"error": {"message": f"bad key {MARKER}", "code": MARKER}}, 401)
    server.answer([ROLE, TOKEN, sse({"error": {"message": MARKER, "type": MARKER}})])
    folder = tmp_path / "agent"
    folder.mkdir()
    with running_agent(folder) as agent:
        url = server.url.replace("//", f"//me:{MARKER}@")
        client = openai.OpenAI(base_url=url, api_key=MARKER, default_query={"key": MARKER}, max_retries=0)
        instrument_client(client, destination=agent.url)
        ask = {"model": "gpt-x", "messages": MESSAGES, "stream": True, "user": MARKER}
        list(client.chat.completions.create(**ask))
        for _ in range(2):
            with pytest.raises(openai.APIError, match=MARKER):
                list(client.chat.completions.create(**ask))
        write(1500, destination=agent.url)
        assert flush(60)
        report, shown = agent.report(), agent.metrics().text
    assert {name: n for name, n in report["outcomes"].items() if n} == {"ok": 1501, "invalid": 1, "error": 1}
    assert (report["tokens"]["input"], report["tokens"]["output"], report["rejected_lines"]) == (30, 7, 0)
    stored = [path.read_bytes() for path in folder.rglob("*") if path.is_file()]
    assert len(stored) > 1
    assert MARKER not in f"{report}{shown}{stored}{caplog.text}"
