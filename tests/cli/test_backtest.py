import random
from pathlib import Path

from tests.support.traffic import NOON, lines

WORKBOOK = "objectives: [{name: up, kind: availability, target: 99.9%, group_by: model, alerts: workbook}]"


def test_an_outage_is_one_page_whatever_the_order_of_the_lines(cli):
    text = (
        lines(36_000, NOON - 21_600, 21_600)
        + lines(1000, NOON, 600, status=500)
        + lines(6000, NOON + 600, 3600)
    )
    shuffled = text.splitlines(keepends=True)
    random.Random(1).shuffle(shuffled)
    Path("app.log").write_text("".join(shuffled))
    Path("slo.yaml").write_text(WORKBOOK)
    result = cli("backtest", "app.log", "--config", "slo.yaml", "--format", "json").json()
    (page,) = [alert for alert in result["alerts"] if alert["severity"] == "page"]
    assert (page["kind"], page["objective"], page["group"]) == ("burn", "up", {"model": "m"})
    assert (page["started_at"], page["ended_at"]) == ("2026-03-01T12:01:00Z", "2026-03-01T12:40:00Z")
    assert page["trigger"] is None
    assert (
        "2026-03-01 12:01  page  up (model=m) burn, for 39 min"
        in cli("backtest", "app.log", "-c", "slo.yaml").out
    )


def test_a_gap_pages_and_an_open_alert_has_no_end(cli):
    Path("app.log").write_text(lines(600, NOON, 3600) + lines(600, NOON + 7200, 600, status=500))
    alerts = cli("backtest", "app.log", "--format", "json").json()["alerts"]
    assert [
        (a["kind"], a["severity"], a["ended_at"] is None) for a in alerts if a["objective"] != "latency"
    ] == [
        ("traffic_stopped", "page", False),
        ("burn", "page", True),
    ]


def test_a_stray_bad_line_now_and_then_raises_nothing(cli):
    Path("app.log").write_text("".join(lines(200, NOON + n * 2000, 2000) + "{oops\n" for n in range(50)))
    assert cli("backtest", "app.log", "--format", "json").json()["alerts"] == []
