"""A past period of a fleet, from a real Prometheus that is given its history."""

import time

import pytest

from inferslo.catalogue.cost import HARDWARE, METERED
from inferslo.catalogue.objectives import BAD, COUNTING_SINCE, JUDGED
from inferslo.catalogue.requests import REQUESTS
from inferslo.catalogue.self_health import INFO
from inferslo.config.load import load
from inferslo.exporters.promql import select
from inferslo.ledger.counters import definition_mark
from inferslo.units import rfc3339
from tests.support.prometheus import prometheus, promtool


def test_a_period_and_the_one_before_have_their_own_requests_and_cost(cli, tmp_path):
    config = tmp_path / "inferslo.yaml"
    config.write_text("objectives: [{name: up, kind: availability, target: 99%}]")
    mark, born = definition_mark(load(config).objectives[0]), int(time.time()) // 7200 * 7200 - 14_400
    history = []
    for minute in range(91):
        failed = min(max(minute - 40, 0), 5)
        for replica in "ab":
            target = {"job": "agents", "instance": replica}
            service, scope = {**target, "slo_service": "chat"}, {**target, "route": "/chat", "model": "m"}
            counter = {**service, "objective": "up", "counter_id": f"{replica}-{mark}"}
            values = [
                (INFO, service, 1),
                (COUNTING_SINCE, {**service, "counter_id": replica}, born),
                (COUNTING_SINCE, counter, born),
                (JUDGED, counter, 10 * minute),
                (BAD, counter, failed),
                (REQUESTS, {**scope, "outcome": "ok"}, 10 * minute - failed),
                (REQUESTS, {**scope, "outcome": "error"}, failed),
                (METERED, scope, 0.001 * minute),
                (HARDWARE, {**target, "hardware": "l4"}, 0.01 * minute),
            ]
            for spec, labels, value in values:
                series = select(spec.name, **labels).replace(", ", ",")
                # Just inside the minute, since a range's start is inclusive in some releases only.
                history.append(f"{series} {value} {born + 60 * minute - 1}\n")
    (tmp_path / "history.om").write_text("".join(history) + "# EOF\n")
    promtool("tsdb", "create-blocks-from", "openmetrics", tmp_path / "history.om", tmp_path / "prometheus")
    with prometheus(tmp_path, []) as server:
        period = ("--from", rfc3339(born + 30 * 60), "--to", rfc3339(born + 60 * 60))
        command = ("report", "--prometheus", server.url, "-c", config, *period)
        report = cli(*command, "--format", "json").json()
        assert [cli(*command, "--format", shape).code for shape in ("text", "html", "markdown", "csv")] == [
            0
        ] * 4
    objective, before = report["objectives"][0], report["previous"]
    assert (report["requests"], objective["good"], objective["total"]) == (600, 590, 600)
    assert (report["cost"]["usd"], report["cost"]["metered_usd"]) == pytest.approx((0.66, 0.06))
    assert (before["requests"], before["objectives"][0]["good"]) == (600, 600)
    assert before["cost_usd"] == pytest.approx(0.66)
