"""The agent's page at `/`, without a browser."""

import html
import re
import shutil
import subprocess
import sys
import threading

import pytest

from inferslo.reports import build
from inferslo.reports import html as pages
from tests.support.traffic import NOON, lines


def failing(stepped, config=""):
    agent = stepped(config)
    agent.append(lines(200, NOON - 600, 540) + lines(100, NOON - 60, 60, status=500))
    agent.step()
    return agent


def test_it_is_html_whoever_asks_and_leads_with_what_is_firing(stepped):
    reply = failing(stepped).http.get("/", headers={"Accept": "application/json"})
    assert reply.headers["content-type"] == "text/html; charset=utf-8"
    assert "<title>1 page firing now: " in reply.text
    assert reply.text.index("Page: availability burn") < reply.text.index("missed: 66.66% against 99.9%")


def test_it_is_calm_only_once_it_has_seen_a_request(stepped):
    agent = stepped()
    assert "No alert is firing" not in agent.get("/").text
    agent.append(lines(1, NOON))
    agent.step(20)
    assert re.search("No alert is firing.*last request 20 s ago", agent.get("/").text)


def test_every_link_is_relative_unless_the_runbooks_are_elsewhere(stepped):
    agent = failing(stepped, "alerting: {external_url: 'https://slo.example/prefix'}")
    for path, wanted in (("/", "runbooks/burn"), ("/runbooks/burn", "../")):
        links = re.findall('<a [^>]*href="([^"]*)"', agent.get(path).text)
        assert wanted in links
        assert not [link for link in links if link.startswith(("/", "http"))]
        assert all(agent.get(agent.http.base_url.join(path).join(link)) for link in links)
    agent.restart("alerting: {runbook_url: 'https://wiki.example/{kind}'}")
    assert 'href="https://wiki.example/burn"' in agent.get("/").text


def test_advice_shows_its_parameters_and_when_it_ends(stepped):
    agent = stepped()
    order = {"action": "cap_output_tokens", "parameters": {"max_output_tokens": 128}, "duration": "10m"}
    advice = agent.http.post("/v1/advice/force", json=order).json()["advice"][0]
    agent.http.post("/v1/advice/veto", json={"action": "fail_over", "duration": "1h"})
    agent.step()
    text = html.unescape(agent.get("/").text)
    assert text.index("cap_output_tokens (max_output_tokens 128)") < text.index("<nav")
    assert "Ticket: " not in text
    assert advice["exit_condition"] in text
    assert "vetoed fail_over until 1 Mar 13:00" in text


@pytest.mark.parametrize("query", ["period=2026-02", "period=last-month", "from=2026-02-01&to=2026-02-28"])
def test_a_past_period_can_be_chosen(stepped, query):
    agent = stepped()
    agent.append(lines(7, NOON - 10 * 86400) + lines(3, NOON))
    agent.step()
    assert agent.get(f"/v1/report?{query}").json()["requests"] == 7
    page = html.unescape(agent.get(f"/?{query}").text)
    assert re.search("7 requests in [^<]* of February 2026", page)
    assert f'href="v1/report?{query}"' in page


def test_a_bad_period_is_a_400_that_names_the_fix_and_still_shows_the_alerts(stepped):
    agent = failing(stepped)
    api, page = (agent.http.get(path, params={"period": '"><b>'}) for path in ("/v1/report", "/"))
    assert (api.status_code, page.status_code) == (400, 400)
    assert "write one such as" in api.json()["detail"]
    assert api.json()["detail"] in html.unescape(page.text)
    assert "<b>" not in page.text
    assert "Page: availability burn" in page.text


@pytest.mark.parametrize(("module", "name"), [(build, "asked_report"), (pages, "render_html")])
def test_the_page_is_built_and_drawn_without_the_engines_lock(stepped, monkeypatch, module, name):
    agent, draw = stepped(), getattr(module, name)

    def draw_while_stepping(*arguments):
        stepping = threading.Thread(target=agent.step, daemon=True)
        stepping.start()
        stepping.join(20)
        assert not stepping.is_alive()
        return draw(*arguments)

    monkeypatch.setattr(module, name, draw_while_stepping)
    assert "Waiting for the first request" in agent.get("/").text
    assert agent.now == NOON + 1


def test_the_report_outlives_the_removal_of_the_state_folder(stepped):
    agent = failing(stepped)
    shutil.rmtree(agent.folder / "state")
    assert agent.report()["requests"] == 300


def test_the_agent_does_not_load_jinja_until_a_page_is_asked_for():
    code = "import sys, inferslo.agent.main; sys.exit('jinja2' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
