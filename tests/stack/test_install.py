"""The package works away from the checkout, with only the dependencies that it declares."""

import re
import signal
import subprocess
import sys

from tests.support.needs import ROOT

STORY = (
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


def run_until(words, *command, cwd):
    """Stop the command as Ctrl-C would, once it has printed these words."""
    with subprocess.Popen(list(map(str, command)), cwd=cwd, stdout=subprocess.PIPE, text=True) as process:
        assert any(words in line for line in process.stdout)
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=60)
    assert process.returncode == 0


def test_the_demo_tells_its_story_when_installed_from_a_wheel_and_starts_from_git(tmp_path):
    run(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    pip = [tmp_path / "venv/bin/python", "-m", "pip", "-q"]
    demo = [tmp_path / "venv/bin/inferslo", "demo", "--once", "--speed", "60", "--listen", "127.0.0.1:0"]

    def install(source):
        run(*pip, "install", "--no-compile", "-c", ROOT / "requirements/runtime.txt", source, cwd=tmp_path)
        kinds = "from inferslo import runbooks; print(runbooks.__file__, runbooks.kinds())"
        found = run(pip[0], "-c", kinds, cwd=tmp_path)
        assert str(tmp_path) in found
        assert "'burn'" in found

    run(*pip, "wheel", "--no-deps", "--wheel-dir", "dist", ROOT, cwd=tmp_path)
    install(*(tmp_path / "dist").glob("inferslo-*.whl"))
    story, position = run(*demo, cwd=tmp_path), 0
    for words in STORY:
        found = re.compile(words).search(story, position)
        assert found, f"{words} is missing or out of order:\n{story}"
        position = found.end()
    assert len(re.findall("LIFTED +cap_output_tokens", story)) == 1

    run(*pip, "uninstall", "-y", "inferslo", cwd=tmp_path)
    install(f"git+{ROOT.as_uri()}")
    run_until("PAGE", *demo, cwd=tmp_path)
