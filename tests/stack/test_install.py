"""The package works away from the checkout, with only the dependencies that it declares."""

import subprocess
import sys

from tests.support.needs import ROOT


def run(*command, cwd):
    result = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True, timeout=500)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result.stdout


def test_the_demo_pages_and_recovers_when_installed_from_a_wheel_and_from_git(tmp_path):
    run(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    pip = [tmp_path / "venv/bin/python", "-m", "pip", "-q"]
    run(*pip, "wheel", "--no-deps", "--wheel-dir", "dist", ROOT, cwd=tmp_path)
    (wheel,) = (tmp_path / "dist").glob("inferslo-*.whl")
    for source in (wheel, f"git+{ROOT.as_uri()}"):
        run(*pip, "install", "--no-compile", "-c", ROOT / "requirements/runtime.txt", source, cwd=tmp_path)
        demo = ["demo", "--once", "--speed", "60", "--listen", "127.0.0.1:0"]
        story = run(tmp_path / "venv/bin/inferslo", *demo, cwd=tmp_path)
        assert (
            story.index("simulated")
            < story.index("PAGE latency")
            < story.index("RESOLVED the page for latency")
        )
        kinds = "from inferslo import runbooks; print(runbooks.__file__, runbooks.kinds())"
        found = run(pip[0], "-c", kinds, cwd=tmp_path)
        assert str(tmp_path) in found
        assert "'burn'" in found
        run(*pip, "uninstall", "-y", "inferslo", cwd=tmp_path)
