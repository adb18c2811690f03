"""The manual says what the product does."""

import re
import shlex

import pytest
import typer

from inferslo.cli.main import app
from inferslo.config.load import load
from tests.support.needs import ROOT

PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("src/inferslo/runbooks/*.md")])
EACH_PAGE = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


CONFIGURATIONS = [
    pytest.param(block, id=page.stem)
    for page in PAGES
    for block in blocks(page, "yaml")
    if block.startswith("# inferslo.yaml")
]


@pytest.mark.parametrize("text", CONFIGURATIONS)
def test_documented_configurations_load(tmp_path, text):
    (tmp_path / "inferslo.yaml").write_text(text, "utf-8")
    assert load(tmp_path / "inferslo.yaml").model_fields_set


@EACH_PAGE
def test_documented_commands_and_flags_exist(page):
    commands = typer.main.get_command(app).commands
    text = "\n".join(blocks(page, "sh")).replace("\\\n", " ")
    for line in re.findall(r"(?:^|\| )inferslo ([a-z][^|>\n]*)", text, re.MULTILINE):
        name, *words = shlex.split(line, comments=True)
        flags = {flag for parameter in commands[name].params for flag in parameter.opts}
        assert {word.partition("=")[0] for word in words if word.startswith("--")} <= flags


@EACH_PAGE
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]
