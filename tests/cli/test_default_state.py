"""`inferslo run` with no --state, and the commands that read what it kept."""

import os
import shutil
import time
from pathlib import Path

import pytest

from inferslo.agent import main
from inferslo.agent.default_state import record_owner, with_own_state
from inferslo.cli import run
from inferslo.config.load import load, with_flags
from tests.compatibility.test_released_state import restore
from tests.support.traffic import lines


@pytest.fixture
def home():
    return Path(os.environ["XDG_STATE_HOME"], "inferslo")


@pytest.fixture
def agent(cli, monkeypatch):
    """Run the command until it has read its logs. Return its folder, its count and whether it pages."""
    seen = []

    def read_everything(server, *_):
        engine = server.agent.engine
        while server.agent.loop.step() == 0:
            pass
        engine.evaluate()
        server.agent.loop.stop()
        seen.append((engine.config.state_folder, any(key.severity == "page" for key in engine.monitor.open)))

    monkeypatch.setattr(main.Server, "run", read_everything)
    for owner, name in ((run.signal, "signal"), (run, "start_logging")):
        monkeypatch.setattr(owner, name, lambda *_: None)

    def start(*arguments, service=None):
        if service:
            Path("c.yaml").write_text(f"service: '{service}'")
        finished = cli("run", *arguments, "--listen", "127.0.0.1:0", *(("-c", "c.yaml") if service else ()))
        assert finished.code == 0, finished.err
        folder, pages = seen[-1]
        return folder, cli("report", "--state", folder, "--format", "json").json()["requests"], pages

    Path("trial.log").write_text(lines(100, time.time() - 5, status=500))
    Path("real.log").write_text(lines(30, time.time() - 5))
    return start


@pytest.mark.parametrize(("first", "second"), [(None, None), (None, "prod"), ("a", None), ("../a", "..a")])
def test_two_services_share_neither_counts_nor_pages_and_each_finds_its_own_again(agent, home, first, second):
    trial, real = agent("trial.log", service=first), agent("real.log", service=second)
    assert (trial, real[1:], real[0].parent) == ((home, 100, True), (30, False), home / "services")
    assert (agent("real.log", service=second), agent("trial.log", service=first)) == (real, trial)


def test_a_service_keeps_its_state_while_its_name_or_one_of_its_logs_stays(agent, home, caplog):
    assert agent("real.log")[:2] == (home, 30)
    assert (
        agent("./real.log", "trial.log")[:2] == agent("trial.log")[:2] == agent("t*.log")[:2] == (home, 130)
    )
    assert "no state was found" not in caplog.text
    named = agent("real.log", service="chat")[0]
    assert f"give that folder with --state: {home} (an unnamed service reading" in caplog.text
    assert agent("trial.log", service="chat")[:2] == (named, 130)


def test_without_a_name_or_a_log_the_way_in_tells_services_apart(tmp_path, home):
    def folder(port, *logs):
        return with_own_state(with_flags(load(None), logs=logs, listen=f":{port}")).state_folder

    folders = [folder(1), folder(2), folder(1, "-"), folder(1, "a.log")]
    assert (len(set(folders)), folder(2), folder(2, "a.log")) == (4, folders[1], folders[3])


def test_a_folder_follows_the_agent_that_holds_it_through_a_new_name(home):
    running = with_own_state(load(None).model_copy(update={"service": "old"}))
    record_owner(running.model_copy(update={"service": "new"}))
    assert with_own_state(load(None).model_copy(update={"service": "new"})).state_folder == home
    assert with_own_state(load(None).model_copy(update={"service": "old"})).state_folder != home


@pytest.mark.parametrize("name", [None, "chat"])
def test_a_ledger_with_no_owner_file_stays_with_the_service_that_wrote_it(agent, home, name):
    agent("trial.log", service=name)
    (home / "service.json").unlink()
    assert agent("real.log")[1:] == (30, False)
    assert agent("trial.log", service=name) == (home, 100, True)


def test_the_released_state_opens_for_its_service_and_for_no_other(agent, cli, tmp_path, home):
    restore(1, tmp_path)
    shutil.copytree(tmp_path / "state", home)
    service = cli("report", "--format", "json").json()["service"]
    assert agent("real.log")[0] != home
    assert with_own_state(load(None).model_copy(update={"service": service})).state_folder == home


def test_report_and_plan_read_the_only_state_or_the_named_one_and_otherwise_ask(agent, cli, home):
    assert "nothing to report on" in cli("report").err
    agent("trial.log")
    assert cli("report", "--format", "json").json()["requests"] == 100
    folder = agent("real.log", service="prod")[0]
    assert cli("report", "-c", "c.yaml", "--format", "json").json()["requests"] == 30
    assert str(folder) in "".join(cli("plan", "-c", "c.yaml").err.split())
    for command in ("report", "plan"):
        refused = cli(command)
        assert (refused.code, "choose one" in refused.err, "(prod)" in refused.err) == (2, True, True)


@pytest.mark.parametrize("text", ["", "\n", "# rendered by a template\n", "---\n", "{}\n", "\ufeff"])
@pytest.mark.parametrize("command", ["run", "check", "rules", "report real.log"])
def test_an_empty_configuration_is_refused(agent, cli, home, command, text):
    Path("empty.yaml").write_text(text)
    refused = cli(*command.split(), "--config", "empty.yaml")
    assert (refused.code, "the file is empty" in refused.err, home.exists()) == (2, True, False)
