import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from inferslo.ledger import database
from inferslo.ledger.schema import VERSION
from tests.support.traffic import NOON, lines

DAY = 86_400
LATENCY = "objectives: [{name: %s, kind: latency, target: %s, window: %s, limits: {latency: %s}}]"


def test_a_second_agent_is_refused(stepped, cli):
    stepped()
    result = cli("run", "x.log", "--state", "state", "--listen", "127.0.0.1:0")
    assert result.code == 2
    assert "another agent (process" in result.err


def sql(statement):
    def damage(path):
        with closing(sqlite3.connect(path)) as db:
            db.execute(statement)

    return damage


def killed_after(statement):
    """Leave the change in the write-ahead log alone."""
    script = (
        f"import os, sqlite3, sys; db = sqlite3.connect(sys.argv[1]); db.execute({statement!r}); os._exit(0)"
    )
    return lambda path: subprocess.run([sys.executable, "-c", script, path], check=True)


def files_in(folder):
    """A reader has to rebuild the index of a log, which holds no data."""
    return {path.name: path.name.endswith("-shm") or path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (sql(f"PRAGMA user_version = {VERSION + 1}"), "a newer inferslo"),
        (sql("PRAGMA application_id = 7"), "another program's"),
        (killed_after(f"PRAGMA user_version = {VERSION + 1}"), "a newer inferslo"),
    ],
)
@pytest.mark.parametrize("command", [["run", "x.log", "--listen", "127.0.0.1:0"], ["report"]])
def test_state_that_cannot_be_used_is_refused_untouched(stepped, cli, tmp_path, damage, words, command):
    stepped().close()
    path = tmp_path / "state/ledger.sqlite3"
    damage(path)
    (path.parent / "pid").unlink()
    before = files_in(path.parent)
    result = cli(*command, "--state", "state")
    assert (result.code, files_in(path.parent)) == (2, before)
    assert words in result.err


def test_changing_a_name_target_or_window_keeps_history(stepped):
    agent = stepped(LATENCY % ("a", "95%", "1h", "3s"))
    agent.append(lines(10, NOON - DAY) + lines(5, NOON - 60))
    agent.step()
    assert agent.report()["objectives"][0]["total"] == 5
    agent.restart(LATENCY % ("b", "99%", "7d", "3000ms"))
    (objective,) = agent.report()["objectives"]
    assert (objective["total"], objective["counted_since"]) == (15, None)


def test_changing_what_is_good_starts_a_new_count_and_keeps_the_old(stepped):
    agent = stepped(LATENCY % ("a", "95%", "30d", "3s"))
    agent.append(lines(10, NOON - 60))
    agent.step(60)
    agent.restart(LATENCY % ("a", "95%", "30d", "100ms"))
    agent.append(lines(3, NOON + 60))
    agent.step()
    (objective,) = agent.report()["objectives"]
    assert (objective["good"], objective["total"], objective["counted_since"]) == (
        0,
        3,
        "2026-03-01T12:01:00Z",
    )
    assert "counted without a break only since 2026-03-01 12:01" in agent.get("/").text
    agent.restart(LATENCY % ("a", "95%", "30d", "3s"))
    assert agent.report()["objectives"][0]["good"] == 10


def test_old_history_coarsens_without_losing_a_request_and_goes_after_400_days(stepped, cli):
    agent = stepped()
    agent.append(lines(600, NOON - 3 * DAY, 3 * DAY, output_tokens=2))
    agent.step()
    options = ["--state", "state", "--at", "2026-03-02T00:00Z", "--format", "json"]
    before = cli("report", *options).json()
    agent.step(100 * DAY)
    assert agent.engine.ledger.minutes_kept_from > NOON / 60
    after = cli("report", *options).json()
    # A silence's edges are now known only to the quarter hour.
    assert len(after.pop("completeness")["gaps"]) == len(before.pop("completeness")["gaps"])
    for old, new in zip(before["objectives"], after["objectives"], strict=True):
        assert new.pop("window_covered") == pytest.approx(old.pop("window_covered"), abs=30 / (30 * 1440))
    assert after == before
    assert before["requests"] == before["routes"][0]["requests"] == 600
    agent.step(310 * DAY)
    assert cli("report", *options).json()["requests"] == 0


def test_a_long_window_reads_few_rows(stepped):
    agent = stepped()
    agent.append(lines(30 * 1440, NOON - 30 * DAY, 30 * DAY))
    agent.step()
    steps = []
    agent.engine.ledger._db.set_progress_handler(lambda: steps.append(1), 100)
    assert agent.metrics().sum("inferslo_budget_requests", objective="availability") == 30 * 1440
    assert len(steps) * 100 < 30 * 1440


def test_a_long_write_ahead_log_is_moved_into_the_ledger_between_transactions(stepped, tmp_path):
    agent, ledger = stepped(), tmp_path / "state" / database.FILE_NAME
    with agent.engine.transaction():
        agent.engine.ledger.kv.set("large", bytes(2 * database.LOG_BYTES))
    assert ledger.stat().st_size < database.LOG_BYTES
    agent.step()
    assert ledger.stat().st_size > 2 * database.LOG_BYTES
    assert ledger.with_name(f"{ledger.name}-wal").stat().st_size <= database.LOG_BYTES
    agent.restart()
    assert agent.engine.ledger.kv.get("large") == bytes(2 * database.LOG_BYTES)


def test_the_writer_leaves_checkpoints_to_the_loop_however_long_the_log(stepped, tmp_path):
    agent, ledger = stepped(), tmp_path / "state" / database.FILE_NAME
    with agent.engine.transaction():
        agent.engine.ledger.kv.set("large", bytes(5 * database.LOG_BYTES))
    assert ledger.stat().st_size < database.LOG_BYTES
    agent.step()
    assert ledger.with_name(f"{ledger.name}-wal").stat().st_size <= database.LOG_BYTES
