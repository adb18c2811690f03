"""Putting another configuration in force while the agent runs."""

import itertools
import logging
import os
import random
import signal
import socket
import ssl
import subprocess
import sys
import threading
import time
from contextlib import closing
from pathlib import Path

import httpx
import psutil
import pytest
from fastapi.testclient import TestClient

from inferslo.agent import handover
from inferslo.agent.parts import costing
from inferslo.agent.parts.notifying import Notifiers
from inferslo.agent.reloading import CUT_SHORT_SECONDS, check_program
from inferslo.errors import UsageError
from inferslo.ledger.database import DamageError
from inferslo.ledger.state import State
from tests.support.agent import running_agent
from tests.support.certificates import issue
from tests.support.disks import unreadable_ledger
from tests.support.processes import eventually
from tests.support.receivers import Receivers
from tests.support.traffic import NOON, line, lines

RELOADS = 40 if os.environ.get("INFERSLO_SOAK") == "1" else 1
ONE = "objectives:\n  - {name: up, kind: availability, target: 99.9%}\n"
TWO = ONE + "  - {name: fast, kind: latency, target: 95%, limits: {latency: 3s}}\n"
RESTARTING = ("inferslo_process", "inferslo_config", "inferslo_pushes", "inferslo_trace_exports")


def objectives(agent):
    return [objective["name"] for objective in agent.report()["objectives"]]


def watch(agent, seconds):
    for _ in range(int(seconds)):
        agent.now += 1
        agent.watch_config()
    agent.step()


def episodes(agent):
    alerts = agent.get("/v1/alerts").json()
    return [
        (one["kind"], one["started_at"], one["ended_at"]) for one in alerts["alerts"] + alerts["resolved"]
    ]


def totals(agent):
    rising = [one for one in agent.metrics().samples if one.name.endswith("_total")]
    ours = (one for one in rising if not one.name.startswith(RESTARTING))
    return {(one.name, str(one.labels)): one.value for one in ours}


def test_a_reload_keeps_alerts_and_the_counters_of_requests(stepped):
    traces = "traces: {endpoint: 'http://127.0.0.1:1'}\n"
    agent = stepped(ONE + traces)
    agent.append(lines(1000, NOON - 600, 600) + lines(100, NOON, status="error"))
    agent.http.post("/v1/requests", content=line(NOON))
    agent.step()
    alerts, counters = episodes(agent), totals(agent)
    agent.now += 10
    agent.reload(TWO + traces)
    agent.step()
    assert (objectives(agent), episodes(agent)) == (["up", "fast"], alerts)
    assert [kind for kind, *_ in alerts] == ["burn"]
    assert counters.items() <= totals(agent).items()
    assert agent.metrics().sum("inferslo_requests_total") == 1101


@pytest.mark.parametrize("seconds", [-3600, 3 * 86_400])
def test_a_page_outlasts_a_reload_after_a_step_of_the_clock(stepped, seconds):
    agent = stepped(ONE)
    agent.append(lines(1000, NOON - 600, 600) + lines(100, NOON, status="error"))
    agent.step()
    (page,) = episodes(agent)
    agent.set_clock(seconds)
    agent.step()
    agent.reload(TWO)
    agent.append(lines(3, agent.now - 1))
    agent.step()
    assert [one for one in episodes(agent) if one[0] == "burn"] == [page]


@pytest.mark.parametrize("read_before", [0, 3])
@pytest.mark.parametrize("noticed", [False, True])
def test_a_deleted_log_that_is_still_written_is_read_on_after_reloads(stepped, read_before, noticed):
    agent, whole = stepped(ONE), line(NOON).encode()
    with agent.log.open("ab", buffering=0) as writer:
        writer.write(whole * read_before + whole[:30] * bool(read_before))
        agent.step()
        agent.log.unlink()
        agent.append(line(NOON, route="/new"))
        if noticed:
            agent.step()
        writer.write(whole[30 * bool(read_before) :])
        agent.reload(TWO)
        agent.reload(ONE)
        writer.write(whole)
        agent.step(), agent.step(10)
    assert agent.metrics().sum("inferslo_requests_total") == read_before + 3
    assert not agent.metrics().sum("inferslo_source_gaps_total")


def test_a_deleted_log_is_closed_with_its_source(stepped):
    agent = stepped(ONE)
    agent.append(line(NOON))
    agent.step()
    agent.log.unlink()
    agent.reload(ONE + "sources: [{path: other.log}]\n")
    assert not [one for one in Path("/proc/self/fd").iterdir() if str(agent.log) in os.path.realpath(one)]


def test_a_log_that_is_deleted_during_a_reload_is_read_to_its_end(stepped, monkeypatch):
    agent = stepped(ONE)
    agent.append(line(NOON))
    agent.step()

    def close(usual=agent.close):
        usual()
        agent.append(lines(5, NOON))
        agent.log.unlink()

    with monkeypatch.context() as patch:
        patch.setattr(agent, "close", close)
        agent.reload(TWO)
    agent.step(), agent.step(10)
    assert (agent.report()["requests"], agent.report()["completeness"]["source_gaps"]) == (6, 0)


def test_an_override_outlasts_a_reload(stepped):
    agent = stepped(ONE)
    (veto,) = agent.http.post("/v1/advice/veto", json={"duration": "2h"}).json()["overrides"]
    agent.reload(TWO)
    assert agent.get("/v1/advice").json()["overrides"] == [veto]


def test_an_override_that_arrives_as_the_ledger_is_replaced_is_in_force(stepped):
    agent = stepped(ONE)
    under_way = TestClient(earlier := agent.runtime.app)
    agent.runtime.state.fail(DamageError("it is torn"))
    agent.step()
    (veto,) = under_way.post("/v1/advice/veto", json={"duration": "2h"}).json()["overrides"]
    assert (agent.runtime.app is earlier, agent.get("/v1/advice").json()["overrides"]) == (False, [veto])


def test_a_new_state_folder_is_given_the_counts_and_the_open_alerts(stepped, tmp_path, monkeypatch):
    agent, moved = stepped(ONE), f"state: {tmp_path}/moved\n"
    agent.append(lines(100, NOON, status="error"))
    agent.step()
    (page,) = episodes(agent)
    fail_on_calls(monkeypatch, costing, 2)
    agent.reload(ONE + moved)
    assert agent.engine.config.state_folder == tmp_path / "state"
    agent.http.post("/v1/requests", content=lines(7, NOON))
    agent.reload()
    agent.step()
    assert agent.engine.config.state_folder == tmp_path / "moved"
    assert (agent.report()["requests"], episodes(agent)) == (107, [page])


def test_a_state_folder_of_another_agent_is_rejected(stepped, tmp_path):
    agent = stepped(ONE)
    with closing(State(tmp_path / "taken", time.time)):
        agent.reload(TWO + f"state: {tmp_path}/taken\n")
    agent.step()
    assert "another agent" in agent.alerts(kind="config_rejected")[0]["summary"]


def test_a_reload_waits_until_the_ledger_can_be_written(stepped):
    agent = stepped(ONE)
    with unreadable_ledger():
        agent.restart()
        agent.reload(TWO)
        agent.step()
        assert objectives(agent) == ["up"]
        assert "waits until the ledger" in agent.alerts(kind="config_rejected")[0]["summary"]
    agent.step()
    watch(agent, 31)
    assert (objectives(agent), agent.alerts()) == (["up", "fast"], [])


def test_a_program_that_no_longer_starts_is_not_executed(monkeypatch):
    monkeypatch.setattr(handover, "command", lambda: [sys.executable, "-m", "inferslo_removed"])
    with pytest.raises(UsageError, match="install it again"):
        check_program()


def test_an_alert_about_silence_outlasts_a_reload(stepped):
    agent = stepped(ONE)
    agent.append(lines(1000, NOON - 600, 600))
    agent.step(), agent.step(3600)
    alerts = episodes(agent)
    agent.reload()
    agent.step(), agent.step(60)
    assert episodes(agent) == alerts
    assert "no_data" in [kind for kind, *_ in alerts]


def rewritten(path, text):
    path.write_text(text)


def renamed(path, text):
    path.with_suffix(".swap").write_text(text)
    path.with_suffix(".swap").rename(path)


def relinked(path, text):
    """As the kubelet updates a ConfigMap: another folder, with a file that is no newer."""
    (folder := path.parent / "..new").mkdir()
    (folder / path.name).write_text(text)
    os.utime(folder / path.name, (0, 0))
    (path.parent / "..data").symlink_to(folder.name)
    path.unlink()
    path.symlink_to(f"..data/{path.name}")


@pytest.mark.parametrize("save", [rewritten, renamed, relinked])
def test_a_changed_file_is_loaded_however_it_was_saved(stepped, tmp_path, save):
    agent = stepped(ONE)
    save(tmp_path / "inferslo.yaml", TWO)
    watch(agent, 5)
    assert objectives(agent) == ["up", "fast"]
    assert agent.metrics().sum("inferslo_config_reloads_total") == 1


@pytest.mark.parametrize("part", ["", ONE, ONE.replace("99.9", "99").rstrip(), None])
def test_a_file_that_is_being_written_changes_nothing(stepped, tmp_path, part):
    agent, path = stepped(TWO), tmp_path / "inferslo.yaml"
    path.unlink() if part is None else path.write_text(part)
    watch(agent, CUT_SHORT_SECONDS - 5)
    assert (objectives(agent), agent.alerts()) == (["up", "fast"], [])
    watch(agent, 10)
    assert objectives(agent) == (["up"] if part else ["up", "fast"])
    assert len(agent.alerts(kind="config_rejected")) == (not part)


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (ONE.replace("target", "targte"), "inferslo.yaml:2: objectives[0]"),
        ("objectives: [", "not valid YAML"),
        ("# nothing yet\n", "the file is empty"),
        (ONE + "notifiers: [{kind: slack, url: {env: NOT_SET}}]\n", "NOT_SET is empty or unset"),
    ],
)
def test_a_bad_file_leaves_the_old_one_in_force(stepped, caplog, bad, words):
    agent = stepped(TWO)
    agent.reload(bad)
    agent.append(lines(3, NOON))
    watch(agent, 70)
    (ticket,) = agent.alerts(kind="config_rejected", severity="ticket")
    assert words in ticket["summary"]
    assert words in caplog.text
    assert "First action" in agent.get("/runbooks/config_rejected").text
    scraped = agent.metrics()
    assert scraped.sum("inferslo_config_last_reload_successful") == 0
    assert scraped.sum("inferslo_config_reloads_total", result="rejected") == 1
    assert (objectives(agent), agent.report()["requests"]) == (["up", "fast"], 3)
    agent.reload(TWO)
    agent.step()
    assert agent.alerts() == []


def test_a_secret_that_arrives_after_its_configuration_is_waited_for(stepped, tmp_path):
    agent = stepped(ONE)
    agent.reload(TWO + "notifiers: [{kind: slack, url: {file: hook}}]\n")
    assert objectives(agent) == ["up"]
    (tmp_path / "hook").write_text("http://127.0.0.1:1/never-called")
    watch(agent, 31)
    assert objectives(agent) == ["up", "fast"]


SECRETS = """
access: {token: {file: secret}, open_reads: true}
notifiers: [{kind: slack, url: {file: secret}}]
traces: {endpoint: "http://127.0.0.1:1", headers: {api-key: {file: secret}}}
"""


def fail_on_calls(monkeypatch, module, *calls):
    usual, numbers = module.configured, itertools.count(1)

    def configured(*arguments):
        if next(numbers) in calls:
            raise UsageError("it cannot start")
        return usual(*arguments)

    monkeypatch.setattr(module, "configured", configured)


def test_the_old_configuration_comes_back_though_its_secrets_have_gone(stepped, tmp_path, monkeypatch):
    (tmp_path / "secret").write_text("http://127.0.0.1:1/never-called")
    agent = stepped(ONE + SECRETS)
    (tmp_path / "secret").unlink()
    fail_on_calls(monkeypatch, costing, 2)  # The first is the rehearsal.
    agent.reload(TWO)
    agent.append(lines(100, NOON, status="error"))
    agent.step()
    assert (objectives(agent), len(agent.alerts(kind="burn", severity="page"))) == (["up"], 1)
    assert "it cannot start" in agent.alerts(kind="config_rejected")[0]["summary"]
    (courier,) = agent.feature(Notifiers).couriers.values()
    assert "burn" in [notice.alert.key.kind for notice in courier.backlog.due()]
    assert agent.http.post("/v1/requests", content=line(), headers={"Authorization": "Bearer x"}).is_error


def test_what_cannot_change_is_said_and_the_rest_is_applied(stepped, caplog):
    agent = stepped(ONE)
    with caplog.at_level(logging.WARNING):
        agent.reload(TWO + "listen: 127.0.0.1:1\n")
    assert (objectives(agent), agent.engine.config.listen) == (["up", "fast"], "127.0.0.1:9821")
    assert "listen cannot change while the agent runs" in caplog.text


def test_reloads_under_load_lose_double_repeat_and_leak_nothing(tmp_path):
    chance, done, sent, to = random.Random(1), threading.Event(), [], Receivers(time.monotonic)
    log, path, common = tmp_path / "app.log", tmp_path / "inferslo.yaml", to.config("webhook") + "\n"
    path.write_text(common + TWO + "sources: [not-this.log]\n")

    def send():
        while not done.wait(0.02):
            text = lines(3, time.time(), status="error")
            with log.open("a") as file:
                file.write(text)
            # The pipe always ends in the middle of a line.
            cut = chance.randrange(1, len(text) - 1)
            os.write(agent.process.stdin.fileno(), (sent[-1] if sent else b"") + text[:cut].encode())
            agent.http.post("/v1/requests", content=text).raise_for_status()
            sent.append(text[cut:].encode())
        os.write(agent.process.stdin.fileno(), sent[-1])

    def reload(text, result):
        before = agent.metrics().sum("inferslo_config_reloads_total", result=result)
        renamed(path, common + text)
        agent.process.send_signal(signal.SIGHUP)
        eventually(
            lambda: agent.metrics().sum("inferslo_config_reloads_total", result=result) > before, result
        )

    def own_threads():
        """The pool that answers requests grows and shrinks by a few."""
        return psutil.Process(agent.process.pid).num_threads()

    options = {"stdin": subprocess.PIPE, "env": os.environ | to.environment}
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        running_agent(tmp_path, log, "-", "--config", path, **options) as agent,
    ):
        (sender := threading.Thread(target=send)).start()
        try:
            eventually(lambda: to.webhook.accepted, "the page")
            reload(ONE + f"otlp: {{grpc_listen: '127.0.0.1:{taken.getsockname()[1]}'}}\n", "rejected")
            assert [(o["name"], o["counted_since"]) for o in agent.report()["objectives"]] == [
                ("up", None),
                ("fast", None),
            ]
            process, threads = psutil.Process(agent.process.pid), own_threads()
            files = process.num_fds()
            for turn in range(RELOADS):
                reload(TWO if turn % 2 else ONE, "applied")
        finally:
            done.set()
            sender.join()
        eventually(lambda: own_threads() <= threads + 2 and process.num_fds() <= files + 2, "no leak", 20)
        assert len(process.children()) <= 1
        eventually(lambda: agent.report()["requests"] >= 9 * len(sent), "every line")
        assert (agent.report()["requests"], agent.report()["rejected_lines"]) == (9 * len(sent), 0)
        renamed(path, common + TWO + f"access: {{{issue(tmp_path)}}}\n")
        url = f"{agent.url.replace('http:', 'https:')}/v1/report"
        trust = ssl.create_default_context(cafile=tmp_path / "ca.crt")
        report = eventually(lambda: httpx.get(url, verify=trust).json(), "TLS")
        assert (report["requests"], report["completeness"]["source_gaps"]) == (9 * len(sent), 0)
    to.close()
    assert [event["type"] for event in to.webhook.accepted if event["data"]["kind"] == "burn"] == [
        "alert.firing"
    ]
    assert (agent.process.returncode, "Traceback" in (tmp_path / "agent.log").read_text()) == (0, False)
