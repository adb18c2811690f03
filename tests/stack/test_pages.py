"""The report and the agent's page in real Chromium."""

import csv
import re
import time
from datetime import UTC

import pytest

from inferslo.cli.demo.simulation import Incident, Simulation, Sizes, Traffic, request_lines
from inferslo.reports.content.blocks import Section
from inferslo.reports.content.chart import Chart, number_axis, time_axis
from inferslo.reports.html import render_html, render_page
from inferslo.units import HOUR, MINUTE, format_duration, printable
from tests.support.agent import running_agent
from tests.support.browser import chromium, visiting
from tests.support.processes import eventually, free_port
from tests.support.prometheus import prometheus
from tests.support.reports import HOSTILE, full_report, steps
from tests.support.traffic import NOON, line, lines

CONFIG = """
service: support-copilot
objectives:
  - {name: availability, kind: availability, target: 99.9%}
  - {name: fast, kind: latency, target: 95%, limits: {latency: 8s}}
"""
ROUTE = HOSTILE[0]


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def surge_until(end):
    """Return half an hour's log, whose last five minutes are an overload."""
    traffic = [Traffic(1.5, Sizes(output_tokens=150), ROUTE), Traffic(0.1, route="=cmd()")]
    surge = Incident("queueing", end - 5 * MINUTE, end + MINUTE, strength=5)
    simulation = Simulation(traffic, incidents=[surge], start=end - 30 * MINUTE)
    return b"".join(request_lines(simulation.run_until(end)))


def test_the_live_page_from_empty_through_an_incident_to_a_restart(browser, tmp_path):
    log, port = tmp_path / "requests.log", free_port()
    (tmp_path / "inferslo.yaml").write_text(CONFIG)

    def agent():
        return running_agent(tmp_path, log, "--config", tmp_path / "inferslo.yaml", port=port)

    def refreshed(check):
        page.clock.fast_forward("00:15")
        return check()

    with agent() as first, visiting(browser, f"{first.url}/", own_clock=True) as visit:
        page = visit.page
        assert "Waiting for the first request" in visit.text()
        assert "no data: no request was judged" in visit.text()
        assert visit.faults() == []

        page.get_by_label("Another period").fill("2026-0")
        log.write_bytes(surge_until(time.time()))
        eventually(lambda: refreshed(lambda: "Expected" in visit.text()), "advice on the page")
        assert re.match(r"\d pages? .*firing now: support-copilot", page.title())
        assert "Page: fast burn" in visit.text()
        assert ROUTE in visit.text()
        assert page.evaluate("document.activeElement.value") == "2026-0"
        assert visit.faults() == []

        with visiting(browser, page.url, java_script_enabled=False) as bare:
            assert "Page: fast burn" in bare.text()
            assert bare.page.locator("meta[http-equiv=refresh]").count() == 1

        first.process.terminate()
        first.process.wait()
        eventually(lambda: refreshed(page.get_by_role("alert").is_visible), "word that the agent is gone")
        with agent():
            eventually(lambda: refreshed(page.get_by_role("alert").is_hidden), "the page to recover")
            visit.complaints.clear()
            page.get_by_role("link", name="1 h", exact=True).click()
            assert re.search(r"requests in (.+ of )?the last", visit.text())
            assert page.locator("[aria-current]").inner_text() == "1 h"
            page.get_by_label("Another period").fill("2020-01")
            page.get_by_role("button", name="Show").click()
            page.get_by_text("0 requests in January 2020").wait_for()
            assert visit.faults() == []
            page.get_by_role("link", name="Runbook").first.click()
            page.get_by_text("First action:").wait_for()
            assert visit.faults() == []
        assert all(url.startswith(f"{first.url}/") for url in visit.requests)
        assert not any("favicon" in url for url in visit.requests)


@pytest.mark.parametrize(
    ("log", "words"),
    [
        pytest.param(lambda: surge_until(NOON).decode(), "missed: ", id="mid-incident"),
        pytest.param(lambda: lines(200, NOON, HOUR, status=500, route=ROUTE), "missed: 0%", id="all-failed"),
        pytest.param(lambda: line(NOON, route=ROUTE), "met: 100%", id="one-request"),
        pytest.param(lambda: line(route=ROUTE) * 3, "no timestamps", id="undated"),
        pytest.param(lambda: lines(3, NOON, status=400, route=ROUTE), "No request has been", id="empty"),
    ],
)
def test_a_report_from_a_log_opens_offline_without_scripts(browser, cli, tmp_path, log, words):
    (tmp_path / "app.log").write_text(log())
    (file := tmp_path / "report.html").write_text(cli("report", "app.log", "--format", "html").out)
    with visiting(browser, file.as_uri(), offline=True) as visit:
        assert words in visit.text()
        assert ROUTE in visit.text()
        assert visit.page.locator("script").count() == 0
        assert visit.faults() == []
        assert visit.requests == [file.as_uri()]


def test_a_fleets_report_has_every_format(browser, cli, tmp_path):
    (log := tmp_path / "requests.log").write_text(lines(99, time.time(), route=ROUTE) + line(status=500))
    with running_agent(tmp_path, log) as agent, prometheus(tmp_path, [agent.url]) as server:

        def report(shape):
            return cli("report", "--prometheus", server.url, "--format", shape).out

        eventually(lambda: "1 bad of 100" in report("text"), "a scrape")
        page, markdown, table = map(report, ("html", "markdown", "csv"))
    verdict = "missed: 99% against 99.9%"
    assert verdict in markdown
    assert f"`{ROUTE}`" in markdown
    assert "Percentiles are estimates" in markdown
    assert "Before exclusions" not in markdown
    availability = next(row for row in csv.DictReader(table.splitlines()) if row["section"] == "objective")
    assert (availability["good"], availability["total"]) == ("99", "100")
    (file := tmp_path / "report.html").write_text(page)
    with visiting(browser, file.as_uri()) as visit:
        assert verdict in visit.text()
        assert ROUTE in visit.text()
        assert visit.faults() == []


def test_hostile_and_very_long_names_neither_run_nor_wreck_the_page(browser, tmp_path):
    names = ["W" * 200, *HOSTILE, *(f"/route/{number}" for number in range(20))]
    report = full_report(names, steps=steps([0.004, None, 0.02, 900, None, 0.01]))
    (file := tmp_path / "report.html").write_text(render_html(report))
    with visiting(browser, file.as_uri()) as visit:
        assert all(printable(name) in visit.text() for name in HOSTILE)
        assert "model=/route/19" not in visit.text()
        visit.page.emulate_media(media="print")
        assert "model=/route/19" in visit.text()
        visit.page.emulate_media(media="screen")
        visit.page.get_by_text("24 more groups").click()
        assert "model=/route/19" in visit.text()
        assert visit.faults() == []
        assert (visit.requests, visit.page.title()) == ([file.as_uri()], f"{names[0]}: SLO report")


def test_time_labels_fit_whatever_the_span(browser, tmp_path):
    y = number_axis([0.5], format_duration)
    spans = [(NOON - MINUTE * 1.15**power, NOON + late) for power in range(98) for late in (0, 12 * HOUR)]
    charts = [Chart("", "", time_axis(start, end, UTC), y, []) for start, end in spans]
    (file := tmp_path / "charts.html").write_text(render_page("", "", [Section("", charts)], kind=""))
    with visiting(browser, file.as_uri()) as visit:
        assert visit.faults() == []


def test_the_policy_stops_markup_that_escaping_might_miss(browser, tmp_path):
    page = render_html(full_report()).replace("<main>", f"<main>{ROUTE}")
    (file := tmp_path / "report.html").write_text(page)
    with visiting(browser, file.as_uri()) as visit:
        assert visit.page.title() != "taken"
        assert "Content Security Policy" in visit.complaints[0]


def test_it_prints_on_a_few_white_pages_even_from_a_dark_screen(browser, tmp_path):
    (file := tmp_path / "report.html").write_text(render_html(full_report()))
    with visiting(browser, file.as_uri(), color_scheme="dark") as visit:
        background = "getComputedStyle(document.body).backgroundColor"
        assert visit.page.evaluate(background) != "rgb(255, 255, 255)"
        visit.page.emulate_media(media="print")
        assert visit.page.evaluate(background) == "rgb(255, 255, 255)"
        assert 2 <= len(re.findall(rb"/Type\s*/Page\b", visit.page.pdf(format="A4"))) <= 4
