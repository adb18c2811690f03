"""A plan's page in real Chromium."""

from tests.support.browser import chromium, visiting
from tests.support.plans import FRONTIER
from tests.support.traffic import NOON, lines

ROUTE = "<script>alert(1)</script>"


def test_a_full_plan_and_a_thin_one_read_well_and_ask_for_nothing(cli, tmp_path):
    size = {"input_tokens": 1000, "output_tokens": 200}
    log = lines(40, NOON, 3600, route=ROUTE, **size) + lines(400, NOON, 3600, **size)
    (tmp_path / "full.log").write_text(log)
    (tmp_path / "thin.log").write_text(lines(3, NOON, 10, **size))
    with chromium() as browser:
        for name, flags, words in (("full", ["--rate", 5], ROUTE), ("thin", [], "Cannot conclude")):
            page = tmp_path / f"{name}.html"
            page.write_text(cli("plan", f"{name}.log", *FRONTIER.split(), *flags, "--format", "html").out)
            with visiting(browser, page.as_uri()) as visit:
                assert words in visit.text()
                assert "GPU break-even" in visit.page.locator("figure").text_content()
                assert (visit.faults(), visit.requests) == ([], [page.as_uri()])
