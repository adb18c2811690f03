"""`inferslo rules` and the fleet's report as commands. tests/stack evaluates the rules themselves."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import yaml

from inferslo import runbooks
from tests.support.processes import free_port
from tests.support.traffic import NOON, lines

OBJECTIVE = "objectives: [{name: up, kind: availability, target: 99%%, %s}]\n"


@pytest.fixture
def generate(cli, tmp_path):
    def run(config="", *flags):
        (tmp_path / "inferslo.yaml").write_text(config or "service: inference")
        return cli("rules", "--config", "inferslo.yaml", *flags)

    return run


def alerts(result):
    return [
        rule for group in yaml.safe_load(result.out)["groups"] for rule in group["rules"] if "alert" in rule
    ]


def test_every_runbook_has_an_alert_that_links_to_it(generate):
    result = generate("alerting: {runbook_url: 'https://wiki.example/{kind}'}")
    links = {alert["annotations"]["runbook_url"] for alert in alerts(result)}
    assert links == {f"https://wiki.example/{kind}" for kind in runbooks.kinds()}
    assert "runbook" not in result.err


@pytest.mark.parametrize(
    ("config", "scheme"), [("", "http"), ("access: {tls: {certificate: a.pem, key: b.pem}}", "https")]
)
def test_links_to_an_agent_use_its_scheme(generate, config, scheme):
    assert {alert["annotations"]["runbook_url"].split(":")[0] for alert in alerts(generate(config))} == {
        scheme
    }


def test_a_selector_with_an_absurd_repeat_is_refused(generate):
    result = generate("", "--selector", 'pod=~"a{99999999999999999999}"')
    assert (result.code, "is not a regular expression" in result.err) == (2, True)


def test_a_prometheusrule_holds_the_same_rules_under_a_valid_name(generate):
    flags = ("--format", "PrometheusRule", "--namespace", "ai", "--label", "app.kubernetes.io/version=1e3")
    result = generate("service: Support Copilot!", *flags)
    resource = yaml.safe_load(result.out)
    labels = {"app.kubernetes.io/version": "1e3"}
    assert resource["metadata"] == {"name": "inferslo-support-copilot", "namespace": "ai", "labels": labels}
    assert "'1e3'" in result.out
    assert resource["spec"] == yaml.safe_load(generate("service: Support Copilot!").out)


def test_it_warns_when_the_agents_would_page_too(generate):
    config = "alerting: {alertmanager: 'http://user:hunter2@127.0.0.1:1'}"
    both, quiet = generate(config), generate(config, "--alerts-from", "agent")
    assert "would page twice" in both.err
    assert "hunter2" not in both.out + both.err
    assert {alert["alert"] for alert in alerts(quiet)} == {"InfersloAgentGone"}
    assert "warning" not in quiet.err
    assert "inferslo:fleet_budget_remaining_ratio" in quiet.out


def test_a_sentry_that_is_sent_no_alerts_pages_no_one_twice(generate):
    sentry = "notifiers: [{kind: sentry, dsn: {env: DSN}, severities: %s}]"
    assert "would page twice" in generate(sentry % "page").err
    assert "warning" not in generate(sentry % "[]").err


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("window: month", "up: PromQL has no time zones"),
        ("window: 90d", "keep at least 92d"),
        ("alerts: [{long: 1h, short: 5m, burn: 200}]", "can never fire"),
        ("maintenance: [{start: 2026-03-01T00:00:00Z, end: 2026-03-01T01:00:00Z}]", "after the fact"),
    ],
)
def test_it_says_what_the_rules_cannot_do(generate, setting, words):
    assert words in generate(OBJECTIVE % setting).err
    assert words not in generate(OBJECTIVE % "").err


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--selector", "namespace=prod"), "write matchers with double quotes"),
        (("--selector", 'a="b"} or vector(1) or x{c="d"'), "cannot read"),
        (("--selector", 'a=~"("'), "not a regular expression"),
        (("--selector", 'window="1h"'), "the rules use window themselves"),
        (("--interval", "10m"), "from 1s to 2m"),
        (("--namespace", "ai"), "add --format prometheusrule"),
        (("--format", "prometheusrule", "--name", "My Rules"), "Kubernetes would refuse this"),
        (("--format", "prometheusrule", "--label", "release"), "release=monitoring"),
    ],
)
def test_a_bad_flag_is_explained(generate, flags, words):
    result = generate("", *flags)
    assert (result.code, result.out) == (2, "")
    assert words in result.err


def test_a_counters_id_lasts_exactly_as_long_as_its_count(stepped, tmp_path):
    def counter(agent):
        [sample] = agent.metrics().find("inferslo_objective_requests_total", late="false")
        [since] = agent.metrics().find("inferslo_counting_since_timestamp_seconds", objective="up")
        assert since.labels["counter_id"] == sample.labels["counter_id"]
        return sample.labels["counter_id"], since.value, sample.value

    agent = stepped(OBJECTIVE % "")
    agent.append(lines(5, NOON))
    agent.step()
    first = counter(agent)
    agent.restart(OBJECTIVE % "window: 7d")
    assert (counter(agent), first[2]) == (first, 5)
    agent.restart(OBJECTIVE % "match: {route: /chat}")
    (tmp_path / "other").mkdir()
    redefined, other = counter(agent), counter(stepped(OBJECTIVE % "", tmp_path / "other"))
    assert len({first[0], redefined[0], other[0]}) == 3
    assert redefined[2] == other[2] == 0


@contextmanager
def answering(status, body):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server.server_port
        server.shutdown()


def refusal(cli, url):
    result = cli("report", "--prometheus", url)
    assert (result.code, result.out) == (2, "")
    assert "hunter2" not in result.err
    return result.err


@pytest.mark.parametrize(
    ("status", "body", "words"),
    [
        (200, '{"status": "success", "data": {"result": []}}', "holds nothing from inferslo"),
        (200, "<html>", "did not answer as Prometheus does"),
        (401, "hunter2 is wrong", "refused the request (401)"),
        (422, '{"status": "error", "error": "too many samples"}', "too many samples"),
    ],
)
def test_an_unhelpful_prometheus_is_explained_without_its_credentials(cli, status, body, words):
    with answering(status, body) as port:
        assert words in refusal(cli, f"http://me:hunter2@127.0.0.1:{port}/prefix?token=hunter2")


def test_an_unreachable_or_misspelled_prometheus_is_explained_without_its_credentials(cli):
    address = f"127.0.0.1:{free_port()}"
    assert f"Prometheus at {address} cannot be reached" in refusal(cli, f"http://me:hunter2@{address}")
    for url in (f"ftp://me:hunter2@{address}", f"http://me:hunter2/x@{address}", "http://"):
        assert "this is not a URL" in refusal(cli, url)
