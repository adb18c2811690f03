"""A ledger with pages overwritten or cut off, and the way back from a backup."""

import os
import random
import re
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

import pytest

from inferslo.agent import runtime
from inferslo.agent.parts.notifying import Notifiers
from tests.support.disks import overwrite_page, overwrite_table, small_disk
from tests.support.receivers import Receivers
from tests.support.traffic import NOON, line, lines

SEEDS = range(150 if os.environ.get("INFERSLO_SOAK") == "1" else 2)


def in_an_outage(stepped, config=""):
    """Return an agent with 1,100 logged requests, 7 pushed ones and an open page."""
    agent = stepped(config)
    agent.append(lines(1000, NOON - 86_400, 86_400) + lines(100, NOON, status="error"))
    agent.http.post("/v1/requests", content=lines(7, NOON))
    agent.step()
    agent.ledger_file = agent.folder / "state/ledger.sqlite3"
    return agent


def pages(agent):
    return [(alert["kind"], alert["started_at"]) for alert in agent.alerts(severity="page")]


def scramble(table, column, where="1", value="x'01ff'"):
    def damage(path):
        with closing(sqlite3.connect(path)) as db, db:
            assert db.execute(f"UPDATE {table} SET {column} = {value} WHERE {where}").rowcount

    return damage


def scramble_note(name):
    return scramble("notes", "value", f"name = '{name}'")


@pytest.mark.parametrize(
    ("damage", "requests"),
    [
        pytest.param(lambda path: overwrite_table(path, "request_samples"), 1107, id="samples"),
        pytest.param(lambda path: overwrite_table(path, "sums"), 1100, id="sums"),
        pytest.param(lambda path: os.truncate(path, path.stat().st_size * 3 // 4), 1100, id="cut short"),
        pytest.param(lambda path: path.write_bytes(b"not a database " * 500), 1100, id="all"),
        pytest.param(lambda path: path.write_bytes(b""), 1100, id="emptied"),
        pytest.param(scramble("request_samples", "requests"), 1107, id="inside a row"),
        pytest.param(scramble("series", "labels", "id = 1"), 1100, id="labels"),
        pytest.param(scramble("alerts", "summary", value="CAST(x'ff' AS TEXT)"), 1107, id="text"),
        pytest.param(scramble_note("positions"), 1100, id="positions"),
        pytest.param(
            scramble("notes", "value", "name = 'positions'", "CAST(x'ff' || substr(value, 2) AS BLOB)"),
            1100,
            id="first byte of the positions",
        ),
        pytest.param(scramble_note("profile"), 1100, id="profile"),
    ],
)
def test_a_damaged_ledger_is_kept_and_the_agent_starts_with_what_is_left(stepped, damage, requests):
    agent = in_an_outage(stepped)
    agent.close()
    damage(agent.ledger_file)
    damaged = agent.ledger_file.read_bytes()
    agent.restart()
    agent.step()
    (ticket,) = agent.alerts(kind="ledger_damaged")
    kept = Path(ticket["details"]["kept_file"])
    assert (kept.name, kept.read_bytes()) == ("damaged-20260301T120001Z.sqlite3", damaged)
    assert kept.name in agent.get("/").text
    assert agent.metrics().sum("inferslo_damaged_ledgers") == 1
    assert (agent.report()["requests"], [kind for kind, _ in pages(agent)]) == (requests, ["burn"])
    assert agent.http.post("/v1/requests", content=line()).status_code == 200
    kept.unlink()
    agent.step()
    assert agent.alerts(kind="ledger_damaged") == []
    assert agent.report()["completeness"]["source_gaps"] == (requests < 1107)


@pytest.mark.parametrize("seed", SEEDS)
def test_damage_under_a_running_agent_neither_ends_nor_repeats_its_page(stepped, monkeypatch, seed):
    monkeypatch.setattr(runtime, "CHECK_SECONDS", 0)
    chance, agent = random.Random(seed), in_an_outage(stepped)
    before, db = pages(agent), agent.engine.ledger._db
    db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    for page in chance.sample(range(2, agent.ledger_file.stat().st_size // 4096), chance.choice([3, 12])):
        overwrite_page(agent.ledger_file, page, chance.choice([bytes(4096), chance.randbytes(4096)]))
    db.execute("PRAGMA shrink_memory")
    agent.append(lines(10, NOON, status="error"))
    agent.parts.loop.step()
    agent.step(), agent.step()
    assert pages(agent) == before
    assert len(agent.alerts(kind="ledger_damaged")) == 1
    assert agent.report()["requests"] in (1110, 1117)
    assert agent.get("/readyz").text == "ok\n"
    agent.restart()
    assert pages(agent) == before


def test_a_notifier_hears_of_a_page_once_although_its_outbox_is_destroyed(stepped, monkeypatch):
    def deliver():
        (courier,) = agent.feature(Notifiers).couriers.values()
        while courier.step(lambda: agent.now) is not None:
            agent.now += 1
        return [event["type"] for event in to.webhook.accepted if event["data"]["kind"] == "burn"]

    with closing(Receivers(time.monotonic)) as to:
        for name, value in to.environment.items():
            monkeypatch.setenv(name, value)
        agent = in_an_outage(stepped, to.config("webhook, severities: page"))
        assert deliver() == ["alert.firing"]
        db = agent.engine.ledger._db
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        overwrite_page(agent.ledger_file, 2, bytes(agent.ledger_file.stat().st_size - 4096))
        db.execute("PRAGMA shrink_memory")
        agent.append(line(NOON))
        agent.step(), agent.step()
        assert (len(agent.alerts(kind="ledger_damaged")), deliver()) == (1, ["alert.firing"])
        agent.append(lines(2000, NOON + 7000, 200))
        agent.step(7200), agent.step()
        assert deliver() == ["alert.firing", "alert.resolved"]


def test_damage_that_only_a_report_meets_is_mended_too(stepped):
    agent = in_an_outage(stepped)
    agent.close()
    overwrite_table(agent.ledger_file, "breakdowns")
    agent.restart()
    with pytest.raises(sqlite3.DatabaseError):
        agent.report()
    agent.step()
    assert (agent.report()["requests"], len(agent.alerts(kind="ledger_damaged"))) == (1107, 1)


def test_a_row_that_cannot_be_unpacked_stops_no_counting(stepped):
    agent = in_an_outage(stepped)
    for turn in range(3):
        agent.append(lines(200, NOON - 4 * 86_400, 4 * 86_400))  # Enough hours for a fold.
        agent.step(), agent.step()
        if turn == 0:
            scramble("breakdowns", "cells", "packed")(agent.ledger_file)
    assert (agent.report()["requests"], len(agent.alerts(kind="ledger_damaged"))) == (1707, 1)


def test_a_damaged_ledger_on_a_full_disk_stays_in_place_until_there_is_room(tmp_path, stepped):
    with small_disk(tmp_path / "state") as disk:
        agent = in_an_outage(stepped)
        agent.close()
        overwrite_table(agent.ledger_file, "sums")
        damaged = agent.ledger_file.read_bytes()
        disk.fill()
        agent.restart()
        agent.step()
        assert [kind for kind, _ in pages(agent)] == ["burn", "ledger_unwritable"]
        disk.free()
        agent.step()
        assert [path.read_bytes() for path in disk.folder.glob("damaged-*.sqlite3")] == [damaged]
        assert (agent.report()["requests"], len(pages(agent))) == (1100, 1)


def test_a_report_leaves_a_damaged_ledger_alone(stepped, cli, tmp_path):
    stepped().close()
    (tmp_path / "state/ledger.sqlite3").write_bytes(b"not a database " * 500)
    result = cli("report", "--state", "state")
    assert (result.code, "is damaged" in result.err) == (2, True)
    assert (tmp_path / "state/ledger.sqlite3").read_bytes() == b"not a database " * 500


@pytest.mark.parametrize("command", ["report", "plan"])
def test_a_command_that_meets_a_damaged_page_says_so(stepped, cli, command):
    agent = in_an_outage(stepped)
    agent.close()
    overwrite_table(agent.ledger_file, "sums")
    result = cli(command, "--state", "state")
    assert (result.code, "restore a backup" in " ".join(result.err.split())) == (2, True)


def test_the_documented_backup_and_restore(stepped, tmp_path):
    manual = (Path(__file__).parents[2] / "docs/operations.md").read_text()
    backup, restore = re.findall(r"```sh\n(.*?)```", manual.partition("## Backup")[2], re.DOTALL)[:2]

    def run(commands):
        ours = commands.replace("/var/lib/inferslo", "state").replace("/backup", ".")
        subprocess.run(["sh", "-ec", ours], cwd=tmp_path, check=True)

    agent = in_an_outage(stepped)
    before = pages(agent)
    run(backup)
    agent.append(lines(10, NOON))
    agent.http.post("/v1/requests", content=line())
    agent.step()
    agent.close()
    run(restore)
    agent.restart()
    agent.step()
    assert (agent.report()["requests"], pages(agent)) == (1117, before)
