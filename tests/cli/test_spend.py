"""Spend budgets in the configuration, in `check`, and in reports and backtests of files."""

from datetime import datetime

import pytest

from tests.support.traffic import NOON, line


@pytest.fixture
def run(cli, tmp_path):
    def command(name, entry, log=None, *flags, more=""):
        (tmp_path / "inferslo.yaml").write_text(f"{more}\nspend: [{{name: b, {entry}}}]")
        (tmp_path / "log").write_text(log or "")
        return cli(name, *(["log", "--format", "json"] if log else []), "--config", "inferslo.yaml", *flags)

    return command


@pytest.mark.parametrize(
    ("limit", "shown"),
    [
        ("$500", "$500"),
        ("500 USD", "$500"),
        ("'$1,200.50'", "$1,200.50"),
        ("$2k", "$2,000"),
        ("50M tokens", "50M tokens"),
        ("1.5 billion tokens", "1.5B tokens"),
    ],
)
def test_check_shows_what_a_limit_means(run, limit, shown):
    assert f"b: at most {shown} a month\n" in run("check", f"limit: {limit}, period: month").out


@pytest.mark.parametrize(
    ("entry", "fix"),
    [
        ("limit: 500, period: day", "write $500 or 500 tokens"),
        ("limit: €500, period: day", "write US dollars or tokens"),
        ("limit: '$0,50', period: day", "write US dollars or tokens"),
        ("limit: $5 tokens, period: day", "write US dollars or tokens"),
        ("limit: $0, period: day", "write a small one"),
        ("limit: $5, period: monthly", "did you mean month?"),
        ("limit: $5, period: 30d", "use one of: day, week, month"),
        ("limit: $5", "period is missing"),
        ("limit: $5, period: day, thresholds: [80]", "write 80%"),
        ("limit: $5, period: day, thresholds: {80%: pager}", "did you mean page?"),
        ("limit: $5, period: day, timezone: Berlin", "Europe/Berlin"),
        ("limit: $5, period: day}, {name: b, limit: $1, period: day", "two spend budgets are named b"),
    ],
)
def test_a_faulty_entry_names_its_line_and_the_fix(run, entry, fix):
    result = run("check", entry)
    assert result.code == 2
    assert "inferslo.yaml:2" in result.err
    assert fix in " ".join(result.err.split())


@pytest.mark.parametrize(
    ("more", "scope", "warning"),
    [
        ("sources: [{path: log, format: ollama}]", "", "nothing can be priced"),
        ("cost: {hardware: [{name: gpu, usd_per_hour: 1}]}", ", group_by: tenant", "an hour cannot be split"),
        ("cost: {hardware: [{name: gpu, usd_per_hour: 1}]}", "", "hardware alone costs $24 a day"),
    ],
)
def test_check_warns_of_a_budget_that_cannot_work(run, more, scope, warning):
    assert warning in " ".join(run("check", f"limit: $5, period: day{scope}", more=more).err.split())


@pytest.mark.parametrize(
    ("period", "zone", "start", "end"),
    [
        ("day", "America/New_York", "2026-03-08T05:00:00Z", "2026-03-09T04:00:00Z"),  # 23 hours
        ("day", "Europe/Berlin", "2025-10-25T22:00:00Z", "2025-10-26T23:00:00Z"),  # 25 hours
        ("day", "America/Santiago", "2025-09-07T04:00:00Z", "2025-09-08T03:00:00Z"),  # No midnight
        ("day", "America/Havana", "2025-11-02T04:00:00Z", "2025-11-03T05:00:00Z"),  # Two midnights
        ("day", "Australia/Lord_Howe", "2025-10-04T13:30:00Z", "2025-10-05T13:00:00Z"),  # By half an hour
        ("week", "Europe/London", "2025-03-24T00:00:00Z", "2025-03-30T23:00:00Z"),
        ("month", "Asia/Kathmandu", "2024-01-31T18:15:00Z", "2024-02-29T18:15:00Z"),
        ("month", "Pacific/Kiritimati", "2025-11-30T10:00:00Z", "2025-12-31T10:00:00Z"),
    ],
)
def test_a_request_falls_on_the_right_side_of_each_edge(run, period, zone, start, end):
    first, stop = (datetime.fromisoformat(edge).timestamp() for edge in (start, end))
    costs = {first - 0.001: 1, first: 2, stop - 0.001: 4, stop: 8, stop + 120: 0}
    log = "".join(line(ts, cost_usd=usd) for ts, usd in costs.items())
    entry = f"limit: $6, period: {period}, timezone: {zone}, thresholds: 100%, forecast: off"
    last_second = datetime.fromtimestamp(stop - 0.001, datetime.fromisoformat(end).tzinfo).isoformat()
    (result,) = run("report", entry, log, "--at", last_second).json()["spend"]
    assert (result["period_start"], result["period_end"], result["spent"]) == (start, end, 6)
    alerts = [alert for alert in run("backtest", entry, log).json()["alerts"] if alert["kind"] == "spend"]
    assert [(a["details"]["period_start"], a["details"]["spent"]) for a in alerts] == [
        (start, "6"),
        (end, "8"),
    ]
    assert alerts[0]["ended_at"] == end


def test_a_report_says_when_the_limit_was_reached_or_will_be(run):
    log = "".join(line(NOON - 12 * 3600 + 60 * n, cost_usd=0.01) for n in range(721))
    (risky,) = run("report", "limit: $10.80, period: day", log).json()["spend"]
    assert (risky["state"], risky["forecast"]) == ("at_risk", pytest.approx(14.4, abs=0.03))
    assert "2026-03-01T17:57" < risky["exhausted_at"] < "2026-03-01T18:01"
    (passed,) = run("report", "limit: $3.60, period: day", log).json()["spend"]
    assert (passed["state"], passed["exhausted_at"]) == ("exceeded", "2026-03-01T06:00:00Z")


def test_the_first_minutes_give_no_forecast_and_a_log_without_times_only_a_total(run):
    (early,) = run("report", "limit: $5, period: month", line(NOON, cost_usd=1)).json()["spend"]
    assert (early["state"], early["forecast"], early["counted_since"]) == (
        "within",
        None,
        "2026-03-01T12:00:00Z",
    )
    (undated,) = run("report", "limit: $5, period: month", line(cost_usd=2) + line()).json()["spend"]
    assert (undated["spent"], undated["uncounted_requests"], undated["period_start"]) == (2, 1, None)
