"""What keeps a fleet's report from passing, from real agents' pages in a real Prometheus."""

import time

import pytest

from inferslo.exporters.promql import quote
from inferslo.units import DAY, HOUR
from tests.support.agent import SteppedAgent
from tests.support.prometheus import prometheus, promtool
from tests.support.traffic import lines

END = int(time.time()) // DAY * DAY - DAY // 2
UP = "objectives: [{name: up, kind: availability, target: 99%, window: 1d}]\n"
FLEETS = {
    "spending": (UP + "spend: [{name: daily, limit: $10, period: day}]", {"cost_usd": 0.071}, 0),
    "tenants": (
        UP + "spend: [{name: daily, limit: $10, period: day, group_by: [tenant]}]",
        {"cost_usd": 0.071, "tenant": "a,b=c"},
        0,
    ),
    "blind": (UP, {"status": None}, 0),
    "young": (UP, {}, 0),
    "forgotten": (UP, {}, 60 * DAY),
}
"""Each service's configuration, its requests' fields, and how long before its first scrape it began."""


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    """Each service has two agents with 100 requests each, scraped for the last two hours."""
    folder, history = tmp_path_factory.mktemp("fleets"), []
    for service, (config, fields, age) in FLEETS.items():
        for replica in "ab":
            (home := folder / service / replica).mkdir(parents=True)
            agent = SteppedAgent(home, f"service: {service}\n{config}", now=END - 2 * HOUR)
            agent.append(lines(100, agent.now - 60, **fields))
            agent.step()
            samples = [one for one in agent.metrics().samples if one.name.startswith("inferslo_")]
            agent.close()
            for one in (one for one in samples if not one.name.endswith("_bucket")):
                labels = {**one.labels, "job": service, "instance": replica}
                series = one.name + "{" + ",".join(f"{k}={quote(v)}" for k, v in labels.items()) + "}"
                value = END - 2 * HOUR - age if "counting_since" in one.name else one.value
                history += [f"{series} {value} {at}\n" for at in range(END - 2 * HOUR + 60, END, 1420)]
    (folder / "history.om").write_text("".join(history) + "# EOF\n")
    promtool("tsdb", "create-blocks-from", "openmetrics", folder / "history.om", folder / "prometheus")
    with prometheus(folder, []) as server:
        yield server.url


@pytest.fixture
def report(cli, url):
    def run(service, *flags):
        return cli("report", "--prometheus", url, "--selector", f'job="{service}"', "--at", END, *flags)

    return run


@pytest.mark.parametrize(("service", "groups"), [("spending", []), ("tenants", [{"tenant": "a,b=c"}])])
def test_agents_that_are_each_within_a_spend_budget_exceed_it_together(report, service, groups):
    (budget,) = report(service, "--format", "json").json()["spend"]
    assert (budget["state"], budget["spent"], budget["period"]) == ("exceeded", pytest.approx(14.2), "day")
    assert [one["group"] for one in budget["groups"]] == groups
    checked = report(service, "--check")
    assert (checked.code, "daily exceeded: $14.20" in checked.out) == (1, True)


def test_a_blind_fleet_is_unmeasurable(report):
    result = report("blind", "--format", "json").json()
    (objective,), spots = result["objectives"], result["completeness"]["blind_spots"]
    assert (objective["state"], objective["attainment"]) == ("unmeasurable", None)
    assert ("no status" in objective["reason"], objective["blind_requests"]) == (True, 200)
    assert {spot["hides"] for spot in spots} == {"failures"}
    assert report("blind", "--check").code == 3


@pytest.mark.parametrize(("service", "code"), [("young", 0), ("forgotten", 3)])
def test_a_short_history_is_stated_and_fails_the_check_if_the_agents_are_older(report, service, code):
    result = report(service, "--format", "json").json()
    assert result["objectives"][0]["window_covered"] == pytest.approx(1 / 12, abs=0.002)
    assert result["completeness"]["period_covered"] == pytest.approx(1 / 12, abs=0.002)
    assert report(service, "--check").code == code
