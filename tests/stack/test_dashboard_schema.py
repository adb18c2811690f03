"""The dashboards against Grafana's published types and its own display code. Grafana itself is not run."""

import copy
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from inferslo.exporters.dashboards.panels import UNKNOWN
from tests.support.dashboards import BOARDS, panels
from tests.support.needs import TOOLS, conda_program, install_step, installing

pytestmark = pytest.mark.heavy

SOURCES = Path(__file__).with_name("grafana")
STATS = [panel for board in BOARDS.values() for panel in panels(board) if panel["type"] == "stat"]


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    """Return a function that runs Node in a folder that has Grafana's packages, and that folder."""
    npm = Path(shutil.which("npm") or conda_program("npm", "nodejs", "nodejs=22"))
    environment = os.environ | {"PATH": f"{npm.parent}{os.pathsep}{os.environ['PATH']}"}
    home, wanted = TOOLS / "grafana", (SOURCES / "package.json").read_text()
    with installing("grafana"):
        if not (home / "installed").exists() or (home / "installed").read_text() != wanted:
            home.mkdir(exist_ok=True)
            (home / "package.json").write_text(wanted)
            flags = ["--no-audit", "--no-fund", "--ignore-scripts", "--no-package-lock"]
            install_step(npm, "install", *flags, cwd=home, env=environment)
            (home / "installed").write_text(wanted)
    folder = shutil.copytree(SOURCES, tmp_path_factory.mktemp("node") / "grafana")
    (folder / "node_modules").symlink_to(home / "node_modules")

    def run(*arguments, **options):
        command = ["node", *arguments]
        return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, **options)

    return run, folder


def overridden(panel):
    overrides = panel.get("fieldConfig", {}).get("overrides", ())
    return [(each["id"], each["value"]) for override in overrides for each in override["properties"]]


def as_typescript(board):
    """The dashboard's type leaves options, custom settings and overrides open, so each is declared too."""
    typed = [("Dashboard", board)]
    for panel in panels(board):
        options, custom = (f"{name}['{panel['type']}']" for name in ("Options", "Custom"))
        typed.append((options, panel["options"]))
        if settings := panel.get("fieldConfig", {}).get("defaults", {}).get("custom"):
            typed.append((custom, settings))
        for name, value in overridden(panel):
            typed.append((custom if "." in name else "Standard", {name.removeprefix("custom."): value}))
    lines = [f"export const v{n}: {kind} = {json.dumps(value)};" for n, (kind, value) in enumerate(typed)]
    return "\n".join(["import type { Custom, Dashboard, Options, Standard } from './types';", *lines])


def planted(kind, path, value):
    """Return the SLO dashboard with one wrong value, at its root or in its first panel of this kind."""
    board = place = copy.deepcopy(BOARDS["slos"])
    if kind:
        place = next(panel for panel in panels(board) if panel["type"] == kind)
    *parents, key = path
    for parent in parents:
        place = place[parent]
    place[key] = value
    return board


FAULTS = {
    "wrong_type": planted(None, ["schemaVersion"], "39"),
    "variable_key": planted(None, ["templating", "list", 0, "auto"], False),
    "annotation_key": planted(None, ["annotations", "list", 0, "colour"], "red"),
    "grid": planted("stat", ["gridPos", "w"], "12"),
    "option_value": planted("stat", ["options", "colorMode"], "loud"),
    "option_key": planted("timeseries", ["options", "legend", "shown"], True),
    "field_config": planted("stat", ["fieldConfig", "defaults", "thresholds", "mode"], "relative"),
    "custom": planted("timeseries", ["fieldConfig", "defaults", "custom", "drawStyle"], "lines"),
    "override": planted("table", ["fieldConfig", "overrides", 0, "properties", 0, "id"], "custom.wide"),
}


@pytest.fixture(scope="module")
def complaints(node):
    """Compile everything at once, and return the errors by file."""
    run, folder = node
    boards = BOARDS | FAULTS
    for name, board in boards.items():
        (folder / f"{name}.ts").write_text(as_typescript(board))
    flags = "--strict --noEmit --skipLibCheck --target es2022 --module preserve".split()  # noqa: SIM905
    result = run("node_modules/typescript/bin/tsc", *flags, *(f"{name}.ts" for name in boards))
    found = {name: [] for name in boards}
    for name, error in re.findall(r"^(\S*?)(?:\.ts\(\d+,\d+\): )?error (.*(?:\n .*)*)", result.stdout, re.M):
        assert name in found, error
        found[name].append(error)
    assert not result.stderr
    return found


@pytest.mark.parametrize("name", BOARDS)
def test_a_dashboard_passes_the_schema(complaints, name):
    assert complaints[name] == []


@pytest.mark.parametrize("fault", FAULTS)
def test_the_schema_catches_a_planted_fault(complaints, fault):
    assert len(complaints[fault]) == 1


@pytest.fixture(scope="module")
def display(node):
    run, _ = node
    result = run("display.cjs", input=json.dumps(STATS))
    assert result.returncode == 0, result.stderr[-3000:]
    return json.loads(result.stdout.splitlines()[-1])


def test_every_unit_is_one_that_grafana_knows(display):
    measured = [panel for board in BOARDS.values() for panel in panels(board) if "targets" in panel]
    units = {panel["fieldConfig"]["defaults"]["unit"] for panel in measured}
    units |= {value for panel in measured for name, value in overridden(panel) if name == "unit"}
    assert {unit for unit in units if not unit.startswith("suffix:")} <= set(display["units"])
    assert "seconds" not in display["units"]


def test_grafana_shows_missing_data_in_grey_and_says_so(display):
    for panel, shown in zip(STATS, display["empty"], strict=True):
        assert shown["text"].startswith("No "), panel["title"]
        assert shown["color"] == UNKNOWN, panel["title"]
