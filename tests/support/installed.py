"""The package away from the checkout, with only the dependencies that it declares."""

import re
import subprocess
import sys

from tests.support.needs import ROOT

_STORY = (
    "simulated",
    "Traffic surges",
    "CAUSE +queueing",
    "ADVICE +cap_output_tokens.* to about ",
    "PAGE +latency",
    "Cause: queueing",
    "apply the advice",
    "RESOLVED +the page for latency",
    "The surge goes on",
    "The surge ends",
    "LIFTED +cap_output_tokens",
    "served degraded",
)


def run(*command, cwd):
    result = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True, timeout=500)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result.stdout


def empty_environment(folder):
    """Make a virtual environment without even pip. Return its Python, and a pip that installs into it."""
    run(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=folder)
    python = folder / "venv/bin/python"
    return python, [sys.executable, "-m", "pip", "--python", python, "-q"]


def wheel(project, folder):
    run(sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "--wheel-dir", "dist", project, cwd=folder)
    (built,) = (folder / "dist").glob("*.whl")
    return built


def installed(folder, source=None):
    """Install this source, or else a wheel of the checkout, in a new environment. Return the command."""
    python, pip = empty_environment(folder)
    source = source or wheel(ROOT, folder)
    run(*pip, "install", "--no-compile", "-c", ROOT / "requirements/runtime.txt", source, cwd=folder)
    found = run(
        python, "-c", "from inferslo import runbooks; print(runbooks.__file__, runbooks.kinds())", cwd=folder
    )
    assert str(folder) in found
    assert "'burn'" in found
    return python.with_name("inferslo")


def check_story(story):
    """Assert that the demo has told all of its story, in order."""
    position = 0
    for words in _STORY:
        found = re.compile(words).search(story, position)
        assert found, f"{words} is missing or out of order:\n{story}"
        position = found.end()
    assert len(re.findall("LIFTED +cap_output_tokens", story)) == 1
