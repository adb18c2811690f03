"""An Alertmanager whose URL is a secret, and `check --alertmanager`."""

import base64
from contextlib import closing
from pathlib import Path

import httpx
import pytest

from inferslo.config.schema import Config
from inferslo.config.secrets import Secret
from inferslo.exporters.announcement import Announcer
from inferslo.exporters.notifiers.alertmanager import Alertmanager
from inferslo.ledger.outbox import Notice
from inferslo.slo.alerts import Alert, AlertKey
from tests.support.receivers import Service


@pytest.fixture
def service():
    with closing(Service()) as service:
        yield service


def logins(service):
    return [base64.b64decode(call.headers["authorization"].split()[1]).decode() for call in service.calls]


def test_secret_and_plain_urls_are_listed_together(cli, service, monkeypatch):
    monkeypatch.setenv("AM", f"http://a:s3cret%2F@{service.address}/s3cret")
    Path("url").write_text(f"http://b:s3cret@{service.address}\n")
    plain = f"http://c:s3cret@{service.address}"
    Path("c.yaml").write_text(f"alerting: {{alertmanager: [{{env: AM}}, '{plain}', {{file: url}}]}}")
    result = cli("check", "-c", "c.yaml", "--notify")
    names = ["alertmanager[0]", f"alertmanager {service.address}", "alertmanager[2]"]
    assert (result.code, result.out.splitlines()[-3:]) == (0, [f"{name}: test delivered" for name in names])
    assert sorted(logins(service)) == ["a:s3cret/", "b:s3cret", "c:s3cret"]
    assert {call.path for call in service.calls} == {"/s3cret/api/v2/alerts", "/api/v2/alerts"}
    assert "s3cret" not in result.out + result.err


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("", "the environment variable AM is empty or unset"),
        ("s3cret", "write a URL that starts with http://"),
        ("http://u:s3/cret@127.0.0.1", "write a URL that starts with http://"),
    ],
)
def test_an_unusable_secret_stops_the_agent_and_is_a_warning_in_check(cli, monkeypatch, value, message):
    monkeypatch.setenv("AM", value)
    monkeypatch.setattr("inferslo.cli.demo.command.start_logging", lambda: None)
    Path("c.yaml").write_text("alerting: {alertmanager: {env: AM}}")
    for command, code, start in (
        ("run r.log", 2, "error: alertmanager[0]: "),
        ("demo", 2, "error: alertmanager[0]: "),
        ("check", 0, "warning: alertmanager[0]: "),
        ("check --notify", 1, "alertmanager[0]: FAILED: "),
    ):
        result = cli(*command.split(), "-c", "c.yaml")
        shown = " ".join((result.out + result.err).split())
        assert (result.code, start + message in shown, "cret@" in shown) == (code, True, False), shown


def test_a_replaced_file_takes_effect_and_a_missing_one_is_only_a_failure(service, tmp_path):
    file, notices = tmp_path / "url", [Notice("1", Alert(AlertKey("burn", "page"), 0, None, ""))]
    instance, results = Alertmanager("a", Secret(file=str(file)), Announcer(Config(), "a")), []
    with httpx.Client() as client:
        for password in ("old", None, "new"):
            if password:
                file.write_text(f"http://u:{password}@{service.address}")
            else:
                file.unlink()
            results.append(instance.post(client, instance.requests(notices)))
    assert (logins(service), [one.word for one in results]) == (
        ["u:old", "u:new"],
        ["sent", "failed", "sent"],
    )
    assert f"cannot read the secret in {file}" in results[1].problem


def test_check_tries_the_alertmanagers_of_its_flag_instead_of_the_file(cli, service):
    Path("c.yaml").write_text("alerting: {alertmanager: {env: NOT_SET}}")
    for config in ((), ("-c", "c.yaml")):
        result = cli("check", *config, "--notify", "--alertmanager", service.url)
        assert (result.code, result.err) == (0, "")
        assert result.out.endswith(f"alertmanager {service.address}: test delivered\n")
    assert cli("check", "--alertmanager", service.url).code == 0
    assert [alert["labels"]["alertname"] for (alert,) in service.accepted] == ["InfersloTest"] * 2
