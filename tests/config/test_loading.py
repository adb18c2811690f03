import pytest

from inferslo.config.load import load, with_flags
from inferslo.slo.objective import Limit, Tier
from inferslo.slo.windows import Maintenance, Window

GOOD = """\
service: café
timezone: Europe/Berlin
sources:
  - path: logs/*.log
objectives:
  - name: chat
    kind: goodput
    target: 99.9%
    window: month
    match: {route: /chat, model: [1.10, no], stream: True}
    group_by: model
    limits: {ttft: 800ms, latency: {base: 1s, per_output_token: 30ms}}
    maintenance: [{every: sunday, at: 22:30, duration: 2h}]
    alerts: off
  - {name: tiers, kind: availability, target: 0.99, alerts: [{long: 1h, short: 5m, burn: 14.4}]}
"""
ONE = "objectives:\n  - name: a\n    kind: availability\n    target: 99%\n"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "inferslo.yaml"


def test_values_mean_what_was_written(path):
    path.write_text(GOOD, "utf-8")
    config = load(path)
    chat, tiers = config.objectives
    assert config.sources[0].path == str(path.parent / "logs/*.log")
    assert (chat.target, chat.alerts, chat.group_by) == (0.999, "off", ("model",))
    assert chat.window == Window.of_calendar("month", "Europe/Berlin")
    assert dict(chat.match) == {"route": ("/chat",), "model": ("1.10", "no"), "stream": ("true",)}
    assert chat.limits == (Limit("ttft", 0.8), Limit("latency", 1.0, 0.0, 0.03))
    assert chat.maintenance == (Maintenance(None, (6,), 1350, 120, "Europe/Berlin"),)
    assert tiers.alerts == (Tier("page", 3600, 300, 14.4),)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_however_it_was_saved(path, encoding):
    path.write_text(GOOD, "utf-8")
    clean = load(path)
    path.write_bytes(GOOD.replace("\n", "\r\n").encode(encoding))
    assert load(path) == clean


def test_a_file_without_objectives_gives_the_default_ones(path):
    path.write_text("service: chat\n")
    assert [(o.name, o.target, o.limits) for o in load(path).objectives] == [
        ("availability", 0.999, ()),
        ("latency", 0.95, (Limit("latency", 3.0),)),
    ]


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (ONE.replace("99%", "100%"), 4, "write a lower target"),
        (ONE.replace("99%", "99.99999999999999%"), 4, "at most 99.99999%"),
        (ONE + "    maintenance: [{every: day, at: '00:00', duration: 999999d}]\n", 5, "over a year"),
        (ONE.replace("99%", "99.9"), 4, "write 99.9%"),
        (ONE.replace("99%", "lots"), 4, "such as 99.9%"),
        (ONE.replace("availability", "availabilty"), 3, "did you mean availability?"),
        (ONE.replace("availability", "latency"), 2, "limits: {latency: 3s}"),
        (ONE.replace("    target: 99%\n", ""), 2, "target is missing"),
        (ONE + "    windw: 7d\n", 5, "did you mean window?"),
        (ONE + "    window: 30\n", 5, "such as 30d"),
        (ONE + "    timezone: Europe/Berlinn\n", 5, "Europe/Berlin"),
        (ONE + "    group_by: [modle]\n", 5, "did you mean model?"),
        (ONE + "    alerts: workbok\n", 5, "did you mean workbook?"),
        (ONE + "    alerts:\n      - {long: 5m, short: 1h, burn: 2}\n", 6, "swap them"),
        (
            ONE + "    alerts:\n      - {long: 1h, short: 5m, burn: 2, min_bda: 2}\n",
            6,
            "did you mean min_bad?",
        ),
        (ONE + "    limits:\n      latency: 3\n", 6, "3 has no unit; write 3s"),
        (ONE + "    limits:\n      ttf: 3s\n", 6, "did you mean ttft?"),
        (ONE + "    maintenance:\n      - {every: sunday}\n", 6, "every, at and duration"),
        (ONE + "    target: 98%\n", 5, "already set on line 4"),
        (ONE + ONE.removeprefix("objectives:\n"), 5, "give each its own name"),
        ("service: a\nsources:\n\t- path: x\n", 3, "spaces instead of tabs"),
        ("service: a\nsources: [a, b\nlisten: x\n", 2, "close the bracket"),
        ("service: a\nsources: x.log\n", 2, "must be a list"),
        ("service: a\nsources:\n  - path: x\n    format: jsno\n", 4, "json"),
        ("service: a\nalerting:\n  alertmanager: localhost:9093\n", 3, "http://"),
        ("service: a\nalerting:\n  labels: {team.name: x}\n", 3, "underscores"),
        ("probes:\n  - {url: 'http://u:p@127.0.0.1/v1', key: {env: K}}\n", 2, "keep one of them"),
        ("probes:\n  - {url: 'http://127.0.0.1/v1/embeddings', model: m}\n", 2, "set `kind: http`"),
        ("just some words", 1, "must be a mapping"),
    ],
)
def test_a_bad_configuration_exits_2_naming_file_line_and_fix(cli, path, text, line, words):
    path.write_text(text)
    result = cli("check", "--config", "inferslo.yaml")
    assert (result.code, result.out) == (2, "")
    assert result.err.startswith(f"error: inferslo.yaml:{line}: ")
    assert words in result.err
    assert len(result.err.splitlines()) == 1


def test_a_log_on_the_command_line_is_read_as_its_source_says(path):
    path.write_text("timezone: Asia/Tokyo\nsources:\n  - {path: old.log, fields: {latency_s: took}}\n")
    (source,) = with_flags(load(path), logs=["/logs/new.log"], fields=["ttft_ms=first"]).sources
    assert (source.path, source.timezone) == ("/logs/new.log", "Asia/Tokyo")
    assert sorted(source.fields.values()) == ["first", "took"]


def test_check_warns_of_a_tier_that_can_never_fire(cli, path):
    path.write_text(ONE.replace("99%", "90%") + "    alerts: workbook\n")
    result = cli("check", "--config", path)
    assert result.code == 0
    assert "can never fire" in result.err
    assert cli("check").err == ""


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("sources: [nginx.log, vllm.log]", "may see the same requests"),
        ("sources: [a.log]\notlp: {grpc_listen: ':4317'}", "logs and OTLP spans may see the same requests"),
        ("sources: [a.log, '*.log']", "read once"),
        (ONE + "    match: {route: /jobs/42}", "it is read as /jobs/{id}"),
        ("alerting: {rejected_lines: {share: 100%}}", "can never fire"),
    ],
)
def test_check_warns_of_what_is_probably_not_meant(cli, path, text, words):
    path.write_text(text)
    result = cli("check", "--config", path)
    assert (result.code, words in result.err) == (0, True)


@pytest.mark.parametrize(
    ("burn", "expected"),
    [("6", ("page", 6)), ("2.5", ("page", 2.5)), ("ticket", ("ticket", 4)), ("{rate: 6}", ("page", 6))],
)
def test_a_bare_number_under_burn_is_a_rate_in_a_spend_budget_as_in_a_tier(path, burn, expected):
    path.write_text(f"spend: [{{name: a, limit: $5, period: day, burn: {burn}}}]")
    (budget,) = load(path).spend_budgets
    assert (budget.burn_severity, budget.burn_rate) == expected
