"""`--timezone`, for logs whose times are local and carry no zone."""

from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from inferslo.config.load import load
from tests.support.agent import running_agent
from tests.support.needs import ROOT
from tests.support.processes import eventually
from tests.support.server_logs import SAMPLES, lines

TOKYO = ("--timezone", "Asia/Tokyo")


def failures(at, count=100):
    return lines(*[{"ts": at, "status": 500, "latency_ms": 5, "input_tokens": 9, "output_tokens": 9}] * count)


@pytest.fixture(autouse=True)
def _log(tmp_path):
    (tmp_path / "r.log").write_text(failures("2026-03-01 12:00:00") + failures("2026-03-01 13:00:00"))


@pytest.mark.parametrize(
    "command", ["report", "backtest", "inspect", "plan --api-per-request 0.01 --model-size 8B"]
)
def test_the_notice_names_the_flag_which_ends_it(cli, command):
    assumed, told = (cli(*command.split(), "r.log", *flags) for flags in ((), TOKYO))
    assert (assumed.code, told.code) == (0, 0)
    assert "--timezone" in assumed.out + assumed.err
    assert "no time zone" not in " ".join((told.out + told.err).split())


def test_it_wins_over_the_file_and_its_sources_and_sets_the_calendar(cli):
    Path("c.yaml").write_text("timezone: Europe/Berlin\nsources: [{path: r.log, timezone: UTC}]")
    report = cli("report", "-c", "c.yaml", *TOKYO, "--period", "2026-03-01", "--format", "json").json()
    assert report["first_request_at"] == "2026-03-01T03:00:00Z"
    assert (report["period"]["start"], report["period"]["timezone"]) == ("2026-02-28T15:00:00Z", "Asia/Tokyo")


def test_inspect_writes_it_into_the_configuration(cli):
    assert "\n    timezone: Asia/Tokyo\n" in cli("inspect", "r.log", *TOKYO, "--format", "yaml").out


@pytest.mark.parametrize(
    "command", ["run", "report", "backtest", "inspect", "plan", "loadtest http://127.0.0.1:9 --trace"]
)
def test_an_unknown_zone_is_refused_with_the_nearest(cli, command):
    result = cli(*command.split(), "r.log", "--timezone", "Asia/Tokio")
    assert result.code == 2
    assert "--timezone: Asia/Tokio is not a time zone; use an IANA name such as Asia/Tokyo" in result.err


def test_a_load_test_takes_it_only_with_a_trace(cli):
    result = cli("loadtest", "http://127.0.0.1:9", *TOKYO)
    assert (result.code, "add --trace LOG" in result.err) == (2, True)


def test_failures_logged_in_local_time_page_and_the_state_is_reported_in_any_zone(cli, tmp_path):
    zone = "America/Los_Angeles"
    (tmp_path / "r.log").write_text(failures(f"{datetime.now(ZoneInfo(zone)):%Y-%m-%d %H:%M:%S}"))
    with running_agent(tmp_path, tmp_path / "r.log", "--timezone", zone) as agent:
        eventually(lambda: agent.alerts(kind="burn", severity="page"), "a page")
    for flags, expected in (((), zone), (TOKYO, "Asia/Tokyo")):
        report = cli("report", "--state", "state", *flags, "--format", "json").json()
        assert (report["requests"], report["period"]["timezone"]) == (100, expected)


@pytest.mark.parametrize("server", ["ollama", "torchserve"])
def test_a_ready_configuration_leaves_the_notice_on(cli, server):
    Path("server.log").write_text(SAMPLES[server].text)
    config = ROOT / "collector" / f"{server}.yaml"
    (log,) = cli("inspect", "server.log", "--config", config, "--format", "json").json()["logs"]
    assert "zoneless_time" in [notice["kind"] for notice in log["notices"]]


def test_no_ready_configuration_guesses_a_zone():
    sources = [source for file in (ROOT / "collector").glob("*.yaml") for source in load(file).sources]
    assert {source.timezone for source in sources} == {None}
