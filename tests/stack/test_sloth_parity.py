"""`workbook` against Sloth's own generated rules, which real promtool evaluates on the same traffic."""

import subprocess

import numpy as np
import pytest
import yaml

from tests.support.needs import debian_program, reference_data
from tests.support.scenarios import ONSET, availability, traffic

CLEAN = (7 * 60, 100, 0)
INCIDENTS = {
    "15% fail for 10 min": traffic(CLEAN, (10, 100, 0.15), (30, 100, 0), before=1),
    "all fail for 10 min": traffic(CLEAN, (10, 100, 1), (45, 100, 0), before=1),
    "1% fail for 5 h": traffic(CLEAN, (300, 100, 0.01), (30, 100, 0), before=1),
    "one fails of 10 an hour": traffic((420, 1 / 6, 0), (6, 1 / 6, 1), (60, 1 / 6, 0), before=1),
    "8% fail at random": traffic(CLEAN, (40, 100, 0.08), (45, 100, 0), seed=1, before=1),
}


def counter(code, by_minute):
    return {
        "series": f'http_request_duration_seconds_count{{job="myservice",code="{code}"}}',
        "values": " ".join(map(str, [0, *np.cumsum(by_minute)])),
    }


@pytest.mark.parametrize("name", INCIDENTS)
def test_workbook_pages_and_clears_within_a_minute_of_sloth(name, tmp_path):
    incident = INCIDENTS[name]
    [(start, end)] = incident.episodes(availability(alerts="workbook"))
    history = ONSET - int(incident.minute[0])

    def paging(minute):
        return {
            "expr": 'count(ALERTS{sloth_severity="page",alertstate="firing"}) or vector(0)',
            "eval_time": f"{history + minute}m",
            "exp_samples": [{"labels": "{}", "value": int(start <= minute < end)}],
        }

    # Every minute is compared, but for the one on either side of each change.
    unsettled = {start - 1, start, end - 1, end}
    minutes = [minute for minute in range(-5, len(incident.minute) - history) if minute not in unsettled]
    test = {
        "interval": "1m",
        "input_series": [counter(200, incident.total - incident.bad), counter(500, incident.bad)],
        "promql_expr_test": [paging(minute) for minute in minutes],
    }
    rules = reference_data("sloth/getting-started.yml").resolve()
    suite = {"rule_files": [str(rules)], "evaluation_interval": "1m", "tests": [test]}
    # Sloth's alerts read its recordings, which promtool would otherwise evaluate in any order.
    suite["group_eval_order"] = [group["name"] for group in yaml.safe_load(rules.read_text())["groups"]]
    (tmp_path / "suite.yml").write_text(yaml.safe_dump(suite))
    promtool = debian_program("promtool", "prometheus")
    result = subprocess.run(
        [promtool, "test", "rules", tmp_path / "suite.yml"], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
