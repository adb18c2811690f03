"""Configuring notifiers, and `inferslo check --notify`."""

from datetime import datetime

import pytest

from tests.support.processes import free_port
from tests.support.receivers import SECRETS, Service

ALL = ("slack", "pagerduty", "webhook", "sentry")


@pytest.fixture
def command(cli, tmp_path):
    def run(config, *words):
        (tmp_path / "c.yaml").write_text(config)
        return cli(*words, "--config", "c.yaml")

    return run


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("{kind: slak}", "c.yaml:2: notifiers[0].kind: not a known choice; did you mean slack?"),
        (
            "{kind: pagerduty}",
            "c.yaml:2: notifiers[0]: routing_key is missing; add `routing_key: {env: NAME}`",
        ),
        ("{kind: pagerduty, routing_key: s3cret}", "routing_key: secrets stay out of this file"),
        ("{kind: slack, url: 'https://hooks.example/s3cret'}", "a Slack URL is a secret"),
        ("{kind: slack, url: s3cret}", "notifiers[0].url: write a URL that starts with http"),
        ("{kind: slack, url: {value: s3cret}}", "notifiers[0].url.value: unknown key; use one of: env, file"),
        ("{kind: slack, url: {env: A}, dsn: {env: B}}", "a slack notifier has no dsn"),
        ("{kind: slack, url: {env: A}, severities: pages}", "did you mean page?"),
        ("{kind: slack, url: {env: A}, severities: []}", "it would get nothing"),
        ("{kind: webhook, url: 'https://a.example'}", "signing_secret is missing"),
        (
            "{kind: sentry, name: a, dsn: {env: A}}\n- {kind: slack, name: a, url: {env: B}}",
            "two notifiers are named a",
        ),
    ],
)
def test_a_faulty_entry_is_explained_without_its_secret(command, entry, message):
    result = command(f"notifiers:\n- {entry}\n", "check")
    assert (result.code, "s3cret" in result.err) == (2, False)
    assert message in result.err


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("ROUTING_KEY", "", "notifier pagerduty: routing_key: the environment variable ROUTING_KEY is empty"),
        ("SLACK_URL", "hooks.example/s3cret", "notifier slack: url: this is not a URL"),
        ("SLACK_URL", "http://127.0.0.1:s3cret/", "notifier slack: url: this is not a URL"),
        ("DSN", "http://key@127.0.0.1/s3cret", "notifier sentry: dsn: this is not a DSN"),
        ("SIGNING_SECRET", "whsec_s3cret!!!", "notifier webhook: signing_secret: what follows whsec_ is not"),
    ],
)
def test_an_unusable_secret_stops_run_and_is_a_warning_in_check(
    scene, command, monkeypatch, variable, value, message
):
    monkeypatch.setenv(variable, value)
    monkeypatch.setattr("inferslo.cli.run.start_logging", lambda: None)
    monkeypatch.setattr("inferslo.agent.main.Server.run", lambda _: None)
    run = command(scene.to.config(*ALL), "run", "r.log", "--listen", ":0")
    check = command(scene.to.config(*ALL), "check")

    assert (run.code, check.code) == (2, 0)
    assert f"error: {message}" in run.err
    assert f"warning: {message}" in check.err
    assert "s3cret" not in run.err + check.err
    assert not scene.to.webhook.calls


def test_notify_sends_everyone_a_labelled_test_and_leaves_nothing_open(scene, command):
    to, alertmanager = scene.to, Service()
    config = to.config(*ALL, "webhook").replace(
        "alerting: {", f"alerting: {{alertmanager: '{alertmanager.url}', "
    )
    result = command(config, "check", "--notify")
    alertmanager.close()

    names = [*ALL, "webhook-2", f"alertmanager {alertmanager.address}"]
    assert (result.code, result.out.splitlines()[-6:]) == (0, [f"{name}: test delivered" for name in names])
    summary = to.pagerduty.accepted[0]["payload"]["summary"]
    for line in (to.slack.accepted[0]["text"], summary, to.sentry.accepted[0]["message"]):
        assert line.startswith("[TEST] copilot: This is a test")
    assert (to.pagerduty.actions, to.pagerduty.open) == (["trigger", "resolve"], {})
    assert [event["type"] for event in to.webhook.accepted] == ["test", "test"]
    ((alert,),) = alertmanager.accepted
    assert (alertmanager.calls[0].path, alert["labels"]["alertname"]) == ("/api/v2/alerts", "InfersloTest")
    start, end = (datetime.fromisoformat(alert[key]).timestamp() for key in ("startsAt", "endsAt"))
    assert end - start == pytest.approx(60, abs=0.01)


def test_notify_reports_each_failure_and_exits_1(scene, command, monkeypatch):
    monkeypatch.setenv("SLACK_URL", f"http://127.0.0.1:{free_port()}/services/{SECRETS[0]}")
    monkeypatch.delenv("DSN")
    scene.to.pagerduty.outage = (400, SECRETS[1])
    result = command(scene.to.config(*ALL), "check", "--notify")

    slack, pagerduty, webhook, sentry = result.out.splitlines()[-4:]
    assert (result.code, webhook) == (1, "webhook: test delivered")
    assert slack.startswith("slack: FAILED: no answer (ConnectError)")
    assert pagerduty.startswith("pagerduty: FAILED: it answered 400; check that routing_key")
    assert sentry.startswith("sentry: FAILED: dsn: the environment variable DSN is empty or unset")
    assert not [secret for secret in SECRETS if secret in result.out + result.err]


def test_notify_with_no_receiver_is_an_error(command):
    result = command("service: a", "check", "--notify")
    assert (result.code, "no one to notify" in result.err) == (2, True)
