"""A program that follows a release's manual keeps working in every later one."""

from contextlib import closing

import pytest

from tests.compatibility import interface, scene
from tests.compatibility.record import NAMES


@pytest.fixture(scope="module")
def incident(tmp_path_factory):
    """The scene's folder, and every public name."""
    folder = tmp_path_factory.mktemp("incident")
    with closing(scene.mid_incident(folder)) as agent:
        return folder, interface.names(agent)


def test_no_documented_name_has_gone_and_every_new_one_is_listed(incident):
    kept, (_, current) = set(NAMES.read_text().splitlines()), incident
    assert not sorted(kept - current), "users rely on these, so put them back"
    new = interface.documented(current, interface.manual()) - kept
    assert not sorted(new), "the manual shows these, so they are kept: python -m tests.compatibility.record"


def test_a_key_is_documented_only_if_all_of_its_path_is_shown_as_code():
    names = {"json report.cost.usd", "json report.cost.hidden", "json report.hidden.usd", "command run"}
    text = 'The hidden key. `cost` has:\n```json\n{"usd": 1}\n```'
    assert interface.documented(names, text) == {"json report.cost.usd", "command run"}


def test_a_backtest_words_alerts_and_advice_as_the_routes_do(incident, cli):
    folder, current = incident
    options = ("--config", folder / "inferslo.yaml", "--format", "json")
    result = cli("backtest", folder / "requests.log*", *options).json()
    found = {*interface.keys({"alerts": result["alerts"]}, "/v1/alerts")}
    found |= {*interface.keys({"advice": result["advice"]}, "/v1/advice")}
    served = {one for one in current if one.startswith(("json /v1/alerts.alerts", "json /v1/advice.advice"))}
    assert served - found == {"json /v1/alerts.alerts[].runbook_url"}
