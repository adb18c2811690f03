"""The manual says what the product does."""

import inspect
import json
import re
import shlex
import textwrap
import time
from contextlib import closing

import pytest
import typer

from inferslo.catalogue import topics
from inferslo.cli.main import app
from inferslo.config.schema import Config
from tests.support.manual import Reader, blocks, commands, configurations, write_samples
from tests.support.model_endpoint import model_endpoint
from tests.support.needs import ROOT
from tests.support.processes import eventually

MANUAL = sorted(ROOT.glob("docs/*.md"))
PAGES = sorted([ROOT / "README.md", *MANUAL, *ROOT.glob("src/inferslo/runbooks/*.md")])
GETTING_STARTED = ROOT / "docs/getting-started.md"
COMMANDS = typer.main.get_command(app).commands

CANNOT_RUN = {
    r"^make |-m (venv|benchmarks|fuzz)|^pip ": "installs, or runs the tests and benchmarks themselves",
    r"^inferslo demo": "takes minutes: tests/stack runs it",
    r"--prometheus ": "needs Prometheus: tests/stack/test_fleet.py has one",
    r"^(alertmanager|llama-server|ollama|helm|kubectl) ": "a program that only tests/stack installs",
    r"vllm serve|^text-generation-launcher|sglang\.launch|litellm --": "a server that no test has",
    r"docker |^nvidia-smi": "needs a container runtime, or a GPU",
    r"^kill -HUP": "would signal pytest: tests/faults/test_reload.py signals a real agent",
}


def runnable(page):
    return [line for line in commands(page) if not any(re.search(skip, line) for skip in CANNOT_RUN)]


def each(pages):
    return pytest.mark.parametrize("page", list(pages), ids=lambda page: page.stem)


@pytest.fixture
def peer():
    with model_endpoint() as endpoint:
        endpoint.answers["/api/v2/alerts"] = b"[]"
        yield endpoint


@pytest.fixture
def reader(cli, monkeypatch, peer):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up")
    with closing(Reader(cli, monkeypatch, peer)) as reading:
        yield reading


@each(page for page in PAGES if runnable(page) and page != GETTING_STARTED)
def test_documented_commands_run(page, reader, stepped, tmp_path):
    write_samples(tmp_path)
    for own in configurations(page)[:1]:
        (tmp_path / "inferslo.yaml").write_text(own, "utf-8")
    if "/var/lib/inferslo" in "".join(runnable(page)):
        agent = stepped(folder=tmp_path / "var/log/app", now=time.time())
        agent.step()
        agent.close()
        (tmp_path / "var/lib").mkdir()
        (agent.folder / "state").rename(tmp_path / "var/lib/inferslo")
    for command in runnable(page):
        reader.follow(command)


def test_getting_started_ends_in_the_page_and_the_report_that_it_quotes(reader, peer, tmp_path):
    def pages():
        posted = [call.body for call in peer.received if call.method == "POST"]
        return [
            alert for body in posted for alert in json.loads(body) if alert["labels"]["severity"] == "page"
        ]

    printed = []
    for command in runnable(GETTING_STARTED):
        printed.append(reader.follow(command) or "")
        if "status=500" in command:
            printed.append(f"PAGE: {eventually(pages, 'the page')[0]['annotations']['summary']}")
    quoted = re.findall(r"\n\n```\n(.*)\n```", GETTING_STARTED.read_text("utf-8"))
    assert quoted
    assert set(quoted) <= {line for text in printed for line in text.splitlines()}
    assert "90.9% against 99.9%" in (tmp_path / "report.html").read_text("utf-8")


def test_every_excuse_is_needed():
    every = [line for page in PAGES for line in commands(page)]
    assert [skip for skip in CANNOT_RUN if not any(re.search(skip, line) for line in every)] == []


@each(PAGES)
def test_commands_that_are_only_mentioned_have_those_flags(page):
    shown = [line.removeprefix("$ ") for block in blocks(page, "console") for line in block.splitlines()]
    for line in [*re.findall(r"`(inferslo [^`]+)`", page.read_text("utf-8")), *shown, *commands(page)]:
        if found := re.search(r"(?:^|\| )inferslo ([a-z][^|>]*)", line):
            name, *words = shlex.split(found[1])
            flags = {flag for parameter in COMMANDS[name].params for flag in parameter.opts}
            assert {word.partition("=")[0] for word in words if word.startswith("--")} <= flags


@pytest.mark.parametrize(
    "text", [pytest.param(text, id=page.stem) for page in PAGES for text in configurations(page)]
)
def test_documented_configurations_pass_the_check(text, cli, tmp_path):
    (tmp_path / "inferslo.yaml").write_text(text, "utf-8")
    checked = cli("check", "--config", "inferslo.yaml")
    assert checked.code == 0, checked.err


def test_the_references_list_every_command_and_section():
    sections = {field.alias or name for name, field in Config.model_fields.items()}
    for name, expected in (("commands", COMMANDS), ("configuration", sections)):
        rows = re.findall(r"^\| (`[^|]*)", (ROOT / f"docs/{name}.md").read_text("utf-8"), re.MULTILINE)
        assert set(expected) <= set(re.findall(r"`(\w+)", " ".join(rows)))


def test_the_examples_of_a_format_and_a_notifier_are_whole_modules():
    text = (ROOT / "docs/architecture.md").read_text("utf-8")
    examples = [code for code in re.findall(r"```python\n(.*?)```", text, re.DOTALL) if "class Acme" in code]
    assert len(examples) == 3
    for code in examples:
        module = {}
        exec(textwrap.dedent(code), module)
        (added,) = (value for name, value in module.items() if name.startswith("Acme"))
        assert not inspect.isabstract(added)


def test_the_metrics_that_are_named_exist():
    known = {spec.name for specs in topics().values() for spec in specs}
    text = "".join(page.read_text("utf-8") for page in PAGES)
    named = set(re.findall(r"`(inferslo_\w*[a-z])[`{]", text))
    assert named
    assert named <= known


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page.name for page in MANUAL if f"](docs/{page.name})" not in readme] == []


@each(PAGES)
def test_links_lead_somewhere(page):
    links = re.findall(r'(?:\]\(|src=")(?!https?:)([^)#"]*)#?([^)"]*)', page.read_text("utf-8"))
    for path, anchor in links:
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]
