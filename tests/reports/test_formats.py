"""What HTML, Markdown and the terminal make of one report."""

import html
import re
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace

from inferslo.reports.cost import Cost
from inferslo.reports.html import render_html
from inferslo.reports.markdown import render_markdown
from inferslo.reports.style import as_text
from inferslo.reports.terminal import render_report
from inferslo.units import format_amount, format_usd, printable
from tests.support.reports import HOSTILE, full_report, result, traffic

GITHUB = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def words(page):
    return " ".join(html.unescape(re.sub(r"<style>.*</style>|<[^>]+>", " ", page, flags=re.DOTALL)).split())


def tags(page):
    found = set()
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.update([tag, *dict(attributes)])
    parser.feed(page)
    return found


def terminal(report, width=200):
    return as_text(render_report(report), width)


@pytest.fixture(params=["html", "markdown", "terminal"])
def read(request):
    """Return a report's words, as a reader of one format sees them."""
    return {
        "html": lambda report: words(render_html(report)),
        "markdown": lambda report: words(GITHUB.render(render_markdown(report))),
        "terminal": lambda report: " ".join(terminal(report, 400).split()),
    }[request.param]


def test_the_verdict_comes_first_and_every_format_has_the_figures(read):
    text = read(full_report())
    verdict = text.index("availability met: 99.94% against 99.9%; 40% of the budget left")
    for figure in ("provider errors", "$1,204.50", "$0.67", "$1.25", "$300.00", "0.4 J a token", "10 min"):
        assert text.index(figure) > verdict
    for phrase in ("7 requests without a price", "forecast $1,140.00", "missed: 99.75%", "3 lines"):
        assert phrase in text


def test_the_page_follows_the_order_in_which_readers_ask():
    assert re.findall("<h2>(.*)</h2>", render_html(full_report())) == [
        "Objective met",
        "Budgets and latency",
        "Incidents",
        "Time degraded",
        "Routes and models",
        "Cost",
        "Spend and forecast",
        "Beside the period before",
        "How complete the data is",
    ]


def test_times_are_in_the_reports_zone(read):
    assert "20 Feb 21:00" in read(full_report(timezone="Asia/Tokyo"))
    assert "to 1 Mar 2026 07:00 America/New_York" in read(full_report(timezone="America/New_York"))


def test_attainment_is_shown_before_and_after_exclusions():
    row = "| availability | 99.84% (16 bad of 10,100) | 100 | 99.94% (6 bad of 10,000) |"
    assert row in render_markdown(full_report())


def test_an_objective_that_one_group_missed_is_not_announced_as_met():
    report = full_report()
    groups = report.objectives[0].groups
    groups[1] = replace(groups[1], **result(bad=50))
    text = render_markdown(report)
    assert "## Objective missed" in text
    assert text.index("model=/search") < text.index("model=/chat")


def test_what_is_unknown_vanishes_and_is_never_zero(read):
    absent = dict.fromkeys(["period", "steps", "incidents", "degraded", "completeness", "previous"])
    cost = Cost(usd=None, unpriced_requests=10_000)
    text = read(full_report(**absent, degraded_requests=None, spend=[], cost=cost))
    assert "met: 99.94%" in text
    assert not re.search(r"None|\$\d|Incident|[Dd]egraded|period before|\bnan\b", text)


@pytest.mark.parametrize("name", HOSTILE, ids=range(len(HOSTILE)))
def test_a_hostile_name_reads_as_it_was_written(read, name):
    text = read(full_report([name, name]))
    assert f"requests with route {printable(name)} succeed" in text
    assert f"{printable(name)} {printable(name)} 10,000 6" in text
    assert text.isprintable()


def test_hostile_names_add_no_markup():
    plain, hostile = full_report(["a"] * len(HOSTILE)), full_report(HOSTILE)
    assert tags(render_html(hostile)) == tags(render_html(plain))
    assert not tags(render_html(hostile)) & {"script", "a", "src"}
    markdown = [tags(GITHUB.render(render_markdown(report))) for report in (plain, hostile)]
    assert markdown[1] == markdown[0] | {"code"}


def test_what_github_would_turn_into_a_link_or_a_mention_is_in_a_code_span():
    outside = re.sub("<code>.*?</code>", "", GITHUB.render(render_markdown(full_report(HOSTILE[::-1]))))
    assert not re.search(r"@|#\d|://|www\.|:smile:|\$x", outside)


@pytest.mark.parametrize("start", ["1. x", "- x", "+ x", "---", "> x", "    x"])
def test_a_name_at_the_start_of_a_line_begins_no_block(start):
    report = full_report()
    report.objectives[0].name = start
    assert tags(GITHUB.render(render_markdown(report))) <= tags(
        GITHUB.render(render_markdown(full_report()))
    ) | {"code"}


def test_500_long_names_leave_the_terminal_and_markdown_short():
    report = full_report([f"/{number}/" + "x" * 200 for number in range(500)], service="big")
    lines = terminal(report, 80).splitlines()
    assert max(map(len, lines)) <= 80
    assert len(lines) < 220
    assert "and 490 more routes; the JSON has them all" in lines
    assert sum("$1,204.50   $0.67     $1.20      $1.25" in line for line in lines) == 15
    assert "and 475 more routes" in render_markdown(report)
    assert "/499/" in render_html(report)


def test_a_quiet_route_that_fails_is_not_lost_among_busy_ones():
    report = full_report([f"/busy/{number}" for number in range(50)])
    report.routes.append(replace(report.routes[0], **traffic(90, failed=80), route="/quiet"))
    assert re.search(r"/quiet +/busy/0 +90 +80", terminal(report))


def test_small_sums_of_money_do_not_round_to_nothing():
    sums = [1204.5, 0.5, 0.05, 0.0042, 0.099999, 0, -3]
    assert list(map(format_usd, sums)) == [
        "$1,204.50",
        "$0.50",
        "$0.05",
        "$0.0042",
        "$0.10",
        "$0.00",
        "-$3.00",
    ]
    assert list(map(format_amount, [950, 12_500, 999_999, 0.25])) == ["950", "12.5k", "1M", "0.25"]
