"""A state folder that is full, read-only or gone."""

import math
import os
import random
import resource
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest

from inferslo.agent.parts.spending.part import Spending
from inferslo.ledger import fallback_db
from tests.support.agent import running_agent
from tests.support.disks import small_disk, unreadable_ledger
from tests.support.processes import eventually
from tests.support.traffic import NOON, line, lines

SEEDS = range(40 if os.environ.get("INFERSLO_SOAK") == "1" else 1)
EVERYTHING = """
cost: {hardware: [{name: gpu, usd_per_hour: 2}]}
spend: [{name: tokens, limit: 1M tokens, period: month}]
"""


@pytest.fixture
def disk(tmp_path):
    with small_disk(tmp_path / "state") as mounted:
        yield mounted


def kinds(agent):
    return sorted(alert["kind"] for alert in agent.alerts(severity="page"))


def counted(agent):
    total = agent.metrics().sum("inferslo_requests_total")
    assert agent.report()["requests"] == total
    return total


def rows(db):
    return {
        table: sorted(map(repr, db.execute(f"SELECT * FROM {table}"))) for table in fallback_db.tables(db)
    }


def test_an_outage_pages_on_a_full_disk_and_is_stored_once_there_is_room(disk, stepped):
    agent = stepped()
    agent.append(lines(1000, NOON - 600, 600))
    agent.step()
    disk.fill()
    agent.append(lines(100, NOON, status="error"))
    agent.step()
    assert kinds(agent) == ["burn", "ledger_unwritable"]
    assert agent.http.post("/v1/requests", content=line()).status_code == 503
    assert "disk is full" in agent.http.get("/readyz").text
    assert "refuses pushes" in agent.get("/").text
    assert (agent.metrics().sum("inferslo_ledger_up"), counted(agent)) == (0, 1100)
    (page,) = agent.alerts(kind="burn", severity="page")

    agent.log.unlink()  # As whoever makes room is likely to do.
    disk.free()
    agent.step()
    assert agent.metrics().sum("inferslo_latency_seconds_count") == 1000
    assert agent.http.post("/v1/requests", content=line()).status_code == 200
    agent.restart()
    agent.step()
    assert (kinds(agent), counted(agent)) == (["burn"], 1101)
    assert agent.alerts(kind="burn", severity="page")[0]["started_at"] == page["started_at"]


@pytest.mark.parametrize("fault", ["full", "read-only"])
def test_the_agent_starts_with_its_history_on_a_disk_that_cannot_be_written(disk, stepped, fault):
    agent = stepped()
    agent.append(lines(1000, NOON - 600, 600))
    agent.step()
    agent.close()
    disk.fill() if fault == "full" else disk.remount("ro")
    agent.append(lines(100, NOON, status="error"))
    agent.restart()
    agent.step()
    assert (kinds(agent), counted(agent)) == (["burn", "ledger_unwritable"], 1100)
    agent.reload("service: renamed")
    disk.free() if fault == "full" else disk.remount("rw")
    agent.step()
    assert kinds(agent) == ["burn"]
    agent.log.unlink()
    agent.restart()
    assert counted(agent) == 1100


@pytest.mark.skipif(not os.geteuid(), reason="permissions do not bind root")
@pytest.mark.parametrize("mode", [0o500, 0o000])
def test_a_folder_that_the_agent_may_not_write_or_even_read(stepped, tmp_path, mode):
    agent = stepped()
    agent.http.post("/v1/requests", content=lines(7, NOON))
    agent.append(lines(100, NOON, status="error"))
    agent.step()
    agent.close()
    (tmp_path / "state").chmod(mode)
    agent.append(lines(100, NOON, status="error"))
    agent.restart()
    agent.step()
    assert kinds(agent) == ["burn", "ledger_unwritable"]
    (tmp_path / "state").chmod(0o700)
    agent.step()
    assert (kinds(agent), counted(agent)) == (["burn"], 207)
    assert len([one for one in agent.engine.ledger.alerts.since(math.inf) if one.key.kind == "burn"]) == 1


def test_an_override_outlasts_a_start_at_which_the_ledger_could_not_be_read(stepped):
    agent = stepped()
    (veto,) = agent.http.post("/v1/advice/veto", json={"duration": "2h"}).json()["overrides"]
    with unreadable_ledger():
        agent.restart()
        agent.step()
        assert kinds(agent) == ["ledger_unwritable"]
    agent.step()
    assert (kinds(agent), agent.get("/v1/advice").json()["overrides"]) == ([], [veto])


def test_an_empty_stand_in_does_not_vouch_for_a_wrong_clock(stepped):
    agent = stepped()
    agent.append(lines(100, NOON))
    agent.step()
    kept_from = agent.engine.ledger.minutes_kept_from
    agent.set_clock(730 * 86_400)
    with unreadable_ledger():
        agent.restart()
        agent.step()
    agent.step(), agent.step(3600)
    assert (kinds(agent), agent.engine.ledger.minutes_kept_from) == ([], kept_from)


def test_a_part_that_cannot_read_the_ledger_does_not_end_its_alerts(stepped, monkeypatch):
    def fail(*_):
        raise sqlite3.OperationalError("disk I/O error")

    agent = stepped("spend: [{name: tokens, limit: 1000 tokens, period: month}]")
    agent.append(lines(100, NOON, output_tokens=100))
    agent.step()
    before = [(alert["kind"], alert["started_at"]) for alert in agent.alerts()]
    with monkeypatch.context() as patch:
        patch.setattr(Spending, "conditions", fail)
        agent.engine.evaluate()
    assert agent.engine.errors.pop("Spending") == 1
    agent.step()
    assert ("spend", "2026-03-01T12:00:01Z") in before
    assert [(alert["kind"], alert["started_at"]) for alert in agent.alerts()] == before


def test_a_first_start_on_a_full_disk(disk, stepped):
    disk.fill()
    agent = stepped()
    agent.append(lines(5, NOON))
    agent.step()
    assert kinds(agent) == ["ledger_unwritable"]
    disk.free()
    agent.step()
    agent.log.unlink()
    agent.restart()
    assert (counted(agent), [path.name for path in disk.folder.glob("damaged*")]) == (5, [])


@pytest.mark.parametrize("seed", SEEDS)
def test_counts_are_exact_through_any_run_of_full_disks_reloads_and_restarts(disk, stepped, seed):
    chance, agent, written, full = random.Random(seed), stepped(EVERYTHING), 0, False
    for _ in range(25 if len(SEEDS) > 1 else 12):
        count, event = chance.randrange(1, 200), chance.choice(["disk", "disk", "reload", "restart", "push"])
        agent.append(
            lines(count, agent.now - chance.choice([1, 9e4]), route=f"/{count % 7}", output_tokens=3)
        )
        written += count
        if event == "disk":
            disk.free() if full else disk.fill()
            full = not full
        elif event == "push":
            written += agent.http.post("/v1/requests", content=line()).status_code == 200
        else:
            getattr(agent, event)()
        agent.step(chance.choice([1, 70, 4000]))
        assert counted(agent) == written
    if full:
        disk.free()
    before = rows(agent.engine.ledger._db)
    agent.runtime.tend()
    with closing(sqlite3.connect(disk.folder / "ledger.sqlite3")) as db:
        assert rows(db) == before


@pytest.mark.parametrize("room", ["for a file", "in memory only"])
def test_a_ledger_too_large_to_copy_still_alerts_and_is_caught_up_from_the_logs(stepped, monkeypatch, room):
    def no_room(*_):
        raise sqlite3.OperationalError("database or disk is full")

    def blank_with_no_room_for_a_file(*, in_memory, usual=fallback_db.blank):
        db = usual(in_memory=in_memory)
        db.execute(f"PRAGMA query_only = {not in_memory}")
        return db

    monkeypatch.setattr(fallback_db, "copy_of", no_room)
    if room == "in memory only":
        monkeypatch.setattr(fallback_db, "blank", blank_with_no_room_for_a_file)
    agent = stepped()
    agent.append(lines(3000, NOON - 20 * 86_400, 20 * 86_400))
    agent.step()
    db = agent.engine.ledger._db
    db.execute("PRAGMA query_only = ON")
    agent.append(lines(100, NOON, status="error"))
    agent.step(), agent.step()
    assert (kinds(agent), counted(agent)) == (["burn", "ledger_unwritable"], 3100)
    assert agent.report()["objectives"][0]["total"] == 3100
    assert agent.engine.ledger.minutes_kept_from > NOON / 60 - 10 * 1440 or room == "for a file"
    (page,) = agent.alerts(kind="burn", severity="page")
    db.execute("PRAGMA query_only = OFF")
    agent.runtime.tend()
    assert counted(agent) == 3100
    agent.step()
    assert [alert["started_at"] for alert in agent.alerts(severity="page")] == [page["started_at"]]


def test_a_page_about_pushed_requests_stays_open_while_pushes_are_refused(stepped):
    agent = stepped()
    agent.http.post("/v1/requests", content=lines(100, NOON, status="error"))
    agent.step()
    agent.engine.ledger._db.execute("PRAGMA query_only = ON")
    for _ in range(30):
        assert agent.http.post("/v1/requests", content=line(status="error")).status_code == 503
        agent.step(280)
    assert kinds(agent) == ["burn", "ledger_unwritable"]


def test_a_state_folder_that_is_deleted_is_written_anew(stepped, cli, tmp_path):
    agent = stepped()
    agent.http.post("/v1/requests", content=lines(7, NOON))
    shutil.rmtree(tmp_path / "state")
    assert agent.http.post("/v1/requests", content=line()).status_code == 503
    agent.step()
    assert agent.alerts() == []
    assert "another agent" in cli("run", "x.log", "--state", "state", "--listen", "127.0.0.1:0").err
    agent.restart()
    assert counted(agent) == 7


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can limit another process")
def test_piped_lines_page_and_survive_while_files_may_not_grow(tmp_path):
    def pipe(text):
        agent.process.stdin.write(text.encode())
        agent.process.stdin.flush()

    with running_agent(tmp_path, stdin=subprocess.PIPE) as agent:
        usual = resource.prlimit(agent.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(agent.process.pid, resource.RLIMIT_FSIZE, (20_000, usual[1]))
        pipe(lines(100, time.time(), status="error"))
        eventually(lambda: kinds(agent) == ["burn", "ledger_unwritable"], "both pages")
        assert agent.http.post("/v1/requests", content=line()).status_code == 503
        resource.prlimit(agent.process.pid, resource.RLIMIT_FSIZE, usual)
        eventually(lambda: agent.http.get("/readyz").is_success, "the recovery")
        agent.process.kill()
    with closing(sqlite3.connect(tmp_path / "state/ledger.sqlite3")) as db:
        query = (
            "SELECT sum(count) FROM sums JOIN families ON id = family WHERE name = 'outcomes' AND width = 1"
        )
        assert db.execute(query).fetchone() == (100,)
    assert "Traceback" not in (tmp_path / "agent.log").read_text()


def test_a_deleted_log_is_read_on_when_the_disk_fills(disk, stepped):
    agent = stepped()
    with agent.log.open("a", buffering=1) as writer:
        writer.write(line())
        agent.step()
        agent.log.unlink()
        agent.step()
        disk.fill()
        for _ in range(2):
            writer.write(lines(500, NOON))
            agent.step()
    assert kinds(agent) == ["ledger_unwritable"]
    assert counted(agent) == 1001
