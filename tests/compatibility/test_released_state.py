"""State stored by a release opens, whole, in every later one."""

import json
import lzma
import shutil
from contextlib import closing

import pytest

from inferslo.ledger import database
from inferslo.ledger.schema import VERSION
from tests.compatibility import scene
from tests.compatibility.record import HERE, counters
from tests.support.traffic import lines

_PROSE = {"promise", "why", "title", "reason", "exit_condition", "summary", "diagnosis", "runbook_url"}
_SCHEMA = "SELECT name, sql FROM sqlite_master ORDER BY name"


def restore(version, folder):
    """Put a release's state and log in `folder`, and return what that release made of them."""
    source = HERE / f"format-{version}"
    (folder / "state").mkdir()
    packed = (source / f"{database.FILE_NAME}.xz").read_bytes()
    (folder / "state" / database.FILE_NAME).write_bytes(lzma.decompress(packed))
    shutil.copy(source / "requests.jsonl", folder / "requests.log")
    shutil.copy(source / "inferslo.yaml", folder)
    return json.loads(lzma.decompress((source / "known.json.xz").read_bytes()))


@pytest.fixture(params=range(1, VERSION + 1))
def reopened(request, tmp_path):
    known = restore(request.param, tmp_path)
    with closing(scene.started(tmp_path, None, known["now"])) as agent:
        yield agent, known


def figures(value, path=""):
    """Flatten an answer, without the wording, which may improve."""
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {
            name: leaf
            for key, inner in items
            if not (key in _PROSE and isinstance(inner, str))
            for name, leaf in figures(inner, f"{path}/{key}").items()
        }
    return {path: value}


def assert_kept(before, after):
    assert {name: after.get(name, "gone") for name in before} == pytest.approx(before)


def test_history_alerts_advice_and_counters_are_all_there(reopened):
    agent, known = reopened
    for path, answer in known["answers"].items():
        assert_kept(figures(answer), figures(agent.get(path).json()))
    assert_kept(known["counters"], counters(agent))


def test_the_agent_carries_on_without_counting_or_paging_anew(reopened):
    agent, known = reopened
    pages = [(one["objective"], one["started_at"]) for one in agent.alerts(kind="burn", severity="page")]
    assert agent.http.post("/v1/requests", **scene.PUSH).json()["duplicate"]
    agent.append(lines(2, agent.now, latency_ms=20_000))
    agent.step(0)
    assert agent.report()["requests"] == known["answers"]["/v1/report"]["requests"] + 2
    assert pages
    assert [
        (one["objective"], one["started_at"]) for one in agent.alerts(kind="burn", severity="page")
    ] == pages
    (waiting,) = agent.engine.ledger.outbox.read().values()
    assert any(notice.due and notice.alert.key.objective == "latency" for notice in waiting)


def test_a_released_format_is_never_edited_and_its_sample_uses_every_table(tmp_path):
    restore(VERSION, tmp_path)
    with database.readable(tmp_path / "state") as released, database.temporary() as new:
        assert new.execute(_SCHEMA).fetchall() == released.execute(_SCHEMA).fetchall(), "add a migration"
        for (table,) in new.execute("SELECT name FROM sqlite_master WHERE type = 'table'"):
            assert released.execute(f"SELECT 1 FROM {table}").fetchone(), table


def test_a_report_reads_it_without_an_agent(tmp_path, cli):
    known = restore(VERSION, tmp_path)
    report = cli("report", "--state", "state", "--period", "2026-01", "--format", "json").json()
    january = known["answers"]["/v1/report?period=2026-01"]
    assert (report["requests"], report["cost"]["usd"]) == (january["requests"], january["cost"]["usd"])
    assert report["requests"] > 0
