"""The dashboards import cleanly, follow the dashboard linter's rules, and use only metrics that exist."""

import json
import re
from itertools import product

import pytest
import yaml

from inferslo import catalogue, runbooks
from inferslo.exporters import recorded
from tests.support.dashboards import BOARDS, expressions, filled, panel, panels
from tests.support.needs import ROOT

EACH_BOARD = pytest.mark.parametrize("board", BOARDS.values(), ids=BOARDS)
SPECS = {spec.name: spec for specs in catalogue.topics().values() for spec in specs}
SELECTOR = re.compile(r"([\w:]+)\{([^}]*)\}")

BREAKS = {
    "target-rate-interval-rule": lambda query: any(
        window != "$__rate_interval" for window in re.findall(r"(?:rate|increase)\([^[]*\[(.*?)\]", query)
    ),
    "target-counter-agg-rule": lambda query: re.search(r"(?<!rate\()(?<!increase\()\b\w+_total\{", query),
    "target-job-rule": lambda query: any('job=~"$job"' not in m for _, m in SELECTOR.findall(query)),
    "target-instance-rule": lambda query: any(
        'instance=~"$instance"' not in m for _, m in SELECTOR.findall(query)
    ),
}


@pytest.mark.parametrize("rule", BREAKS)
def test_a_linter_rule_is_broken_only_by_its_listed_exceptions(rule):
    breaking = {
        each["title"]
        for board in BOARDS.values()
        for each in panels(board)
        if any(BREAKS[rule](target["expr"]) for target in each.get("targets", ()))
    }
    listed = yaml.safe_load((ROOT / "dashboards/.lint").read_text())["exclusions"][rule]["entries"]
    assert breaking == {entry["panel"] for entry in listed}


@pytest.mark.parametrize("key", ["uid", "title"])
def test_the_five_can_share_a_folder_with_anything(key):
    values = {board[key] for board in BOARDS.values()}
    assert len(values) == 5
    assert all(value.startswith("inferslo") and len(value) <= 40 for value in values)


@EACH_BOARD
def test_it_is_a_bare_dashboard_that_provisioning_accepts(board):
    assert board["id"] is None
    assert board["editable"] is False
    assert not {"__inputs", "dashboard"} & board.keys()


@EACH_BOARD
def test_everything_uses_the_data_source_variable(board):
    source, *chosen = board["templating"]["list"]
    wanted = {"type": "datasource", "query": "prometheus", "name": "datasource", "label": "Data source"}
    assert wanted.items() <= source.items()
    queried = [each for each in panels(board) if each["type"] != "text"]
    targets = [target for each in queried for target in each["targets"]]
    for user in (*chosen, *queried, *targets, *board["annotations"]["list"]):
        assert user["datasource"] == {"type": "prometheus", "uid": "${datasource}"}


@EACH_BOARD
def test_job_service_and_instance_start_at_all(board):
    chosen = board["templating"]["list"][1:]
    assert [variable["name"] for variable in chosen] == ["job", "service", "instance"]
    for variable in chosen:
        assert {"multi": True, "includeAll": True, "allValue": ".+", "refresh": 2}.items() <= variable.items()
        assert variable["current"]["value"] == ["$__all"]


@EACH_BOARD
def test_every_panel_says_what_it_is(board):
    for key in ("id", "title"):
        assert len({each[key] for each in board["panels"]}) == len(board["panels"])
    for each in panels(board):
        assert each["description"].endswith(".")
        if each["type"] != "text":
            assert each["targets"]
            assert each["fieldConfig"]["defaults"]["unit"]
            assert each["fieldConfig"]["defaults"]["noValue"].startswith("No ")


@EACH_BOARD
def test_panels_fill_the_grid_without_overlapping_and_the_verdict_comes_first(board):
    places = [each["gridPos"] for each in board["panels"]]
    cells = [
        cell
        for at in places
        for cell in product(range(at["y"], at["y"] + at["h"]), range(at["x"], at["x"] + at["w"]))
    ]
    assert sorted(cells) == list(product(range(max(cells)[0] + 1), range(24)))
    assert (board["panels"][0]["title"], places[0]["x"], places[0]["y"]) == ("Verdict", 0, 0)


@EACH_BOARD
def test_every_metric_and_label_is_in_the_catalogue(board):
    others = {
        "up",
        "ALERTS",
        recorded.TARGET,
        recorded.BUDGET_BAD,
        recorded.BUDGET_JUDGED,
        recorded.SPEND_USED,
    }
    for title, query in expressions(board):
        selectors = SELECTOR.findall(filled(query))
        assert len(re.findall(r"\binferslo[_:]", query)) == sum("inferslo" in name for name, _ in selectors)
        for name, matchers in (each for each in selectors if each[0] not in others):
            spec = SPECS[name.removesuffix("_bucket")]
            assert name.endswith("_bucket") == (spec.type == "histogram"), title
            labels = set(re.findall(r'(\w+)[=!]~?=?"', re.sub(r'"[^"]*"', '"', matchers)))
            assert labels <= {*spec.labels, "job", "instance", "exported_group"}, title


@EACH_BOARD
def test_nothing_is_averaged_across_agents_or_made_up(board):
    for title, query in expressions(board):
        assert not re.search(r"\b(avg|vector)\b", query), title


@EACH_BOARD
def test_its_links_lead_to_the_other_dashboards_and_every_runbook(board):
    others, book = board["links"]
    assert all(other["tags"] == others["tags"] for other in BOARDS.values())
    pages = panel("slos", "Runbooks")
    assert book["url"] == f"/d/{BOARDS['slos']['uid']}?viewPanel={pages['id']}"
    assert pages["options"]["content"].count("**First action:**") == len(runbooks.kinds())


def test_the_command_writes_the_five_files_and_leaves_others_alone(cli, tmp_path):
    folder = tmp_path / "my grafana/boards"
    assert cli("dashboards", "--output", folder).code == 0
    (folder / "mine.json").write_text("{}")
    (folder / "slos.json").write_text("stale")
    finished = cli("dashboards", "--output", folder)
    assert finished.out.splitlines() == [str(folder / f"{name}.json") for name in BOARDS]
    assert {path.stem: json.loads(path.read_text()) for path in folder.iterdir()} == BOARDS | {"mine": {}}


def test_by_default_it_writes_to_a_dashboards_folder(cli, tmp_path):
    cli("dashboards")
    assert len(list(tmp_path.glob("dashboards/*.json"))) == 5


@pytest.mark.parametrize("output", ["taken", "taken/below"])
def test_an_output_that_is_no_folder_is_a_clear_error(cli, tmp_path, output):
    (tmp_path / "taken").write_text("mine")
    finished = cli("dashboards", "--output", output)
    assert finished.code == 2
    assert f"cannot write to {output}" in finished.err
    assert "--output" in finished.err
    assert (tmp_path / "taken").read_text() == "mine"
