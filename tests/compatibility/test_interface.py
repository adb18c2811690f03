"""A program written against a release keeps working in every later one."""

from contextlib import closing

from tests.compatibility import interface, scene
from tests.compatibility.record import NAMES


def test_no_released_name_has_gone_and_every_new_one_is_listed(tmp_path):
    released = set(NAMES.read_text().splitlines())
    with closing(scene.mid_incident(tmp_path)) as agent:
        current = interface.names(agent)
    assert not sorted(released - current), "users rely on these, so put them back"
    assert not sorted(current - released), "these will be kept for ever: python -m tests.compatibility.record"


def test_a_backtest_words_alerts_and_advice_as_the_routes_do(tmp_path, cli):
    scene.mid_incident(tmp_path).close()
    result = cli("backtest", "requests.log*", "--config", "inferslo.yaml", "--format", "json").json()
    found = {*interface.keys({"alerts": result["alerts"]}, "/v1/alerts")}
    found |= {*interface.keys({"advice": result["advice"]}, "/v1/advice")}
    released = {
        name
        for name in NAMES.read_text().splitlines()
        if name.startswith(("json /v1/alerts.alerts", "json /v1/advice.advice"))
    }
    assert released - found == {"json /v1/alerts.alerts[].runbook_url"}
