"""inferslo-instrument, installed with nothing else, and beside the full package."""

import json
import shutil
import subprocess
import sys
import zipfile

import pytest
import zstandard

from inferslo import __version__
from tests.instrument.mocks import CHAT, COMPLETION, scripted_server
from tests.support.installed import empty_environment, run, wheel
from tests.support.needs import ROOT

PROJECT = ROOT / "packages/instrument"
PINS = ROOT / "requirements/dev.txt"

WITH_URLLIB = """
import json, sys, urllib.request
from inferslo.instrument import *

with measure(route="/chat", model="small", destination="requests.log") as request:
    reply = json.load(urllib.request.urlopen(sys.argv[1] + "/v1/chat/completions", b"{}"))
    request.output_tokens = reply["usage"]["completion_tokens"]
"""
WITH_HTTPX = """
import sys, httpx
from inferslo.instrument import instrument_client

client = instrument_client(httpx.Client(base_url=sys.argv[1]), destination="requests.log")
for _ in range(2):
    client.post("/v1/chat/completions", json={"model": "small"}).raise_for_status()
"""
WHICH = """
import inferslo.instrument
inferslo.instrument.measure, inferslo.instrument.Middleware
print(inferslo.__version__, "alone" if "inferslo_instrument" in inferslo.instrument.__file__ else "full")
"""
LIST = "from importlib.metadata import distributions; print(*sorted(one.name for one in distributions()))"


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return wheel(PROJECT, tmp_path_factory.mktemp("small"))


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    return wheel(ROOT, tmp_path_factory.mktemp("full"))


def alone(folder, source):
    python, pip = empty_environment(folder)
    run(*pip, "install", "-c", PINS, source, cwd=folder)
    assert run(python, "-c", LIST, cwd=folder).split() == ["inferslo-instrument", "msgspec"]
    return python, pip


def calls(folder, python, program, *answers):
    """Run a program against a mock server. Return each line's model, status and output tokens."""
    with scripted_server() as server:
        for body, headers in answers:
            server.answer(body, **headers)
        assert output(folder, python, "-c", program, server.url) == ("", "")
    lines = map(json.loads, (folder / "requests.log").read_text().splitlines())
    return [(line["model"], line["status"], line.get("output_tokens")) for line in lines]


def output(folder, *command):
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip(), result.stderr.strip()


def test_its_wheel_measures_a_call_with_only_msgspec(tmp_path, small, cli):
    python, _ = alone(tmp_path, small)
    assert calls(tmp_path, python, WITH_URLLIB, (COMPLETION, {})) == [("small", "ok", 7)]
    assert cli("report", "requests.log", "--format", "json").json()["requests"] == 1


def test_its_wheel_has_the_same_source_and_no_file_of_the_full_package(small):
    source = ROOT / "src/inferslo/instrument"
    with zipfile.ZipFile(small) as archive:
        names = archive.namelist()
        shipped = {name.rpartition("/")[2]: archive.read(name) for name in names if "/instrument/" in name}
    assert shipped == {path.name: path.read_bytes() for path in source.glob("*.py")}
    assert not [name for name in names if name.startswith("inferslo/")]


@pytest.mark.heavy
def test_from_git_it_measures_a_client_and_passes_on_what_it_cannot_unpack(tmp_path):
    python, pip = alone(tmp_path, f"git+{ROOT.as_uri()}#subdirectory=packages/instrument")
    run(*pip, "install", "-c", PINS, "httpx", cwd=tmp_path)
    packed = [zstandard.compress(b"".join(CHAT))], {"Content-Encoding": "zstd"}
    found = calls(tmp_path, python, WITH_HTTPX, (CHAT, {}), packed)
    assert found == [("small", "ok", 7), ("small", "ok", None)]


@pytest.mark.heavy
def test_a_wheel_built_from_its_sdist_has_the_same_files(tmp_path, small):
    run(sys.executable, "-m", "build", "--outdir", tmp_path, PROJECT, cwd=tmp_path)
    with zipfile.ZipFile(small) as direct, zipfile.ZipFile(tmp_path / small.name) as rebuilt:
        assert sorted(rebuilt.namelist()) == sorted(direct.namelist())


@pytest.mark.heavy
def test_it_works_from_a_plain_folder_as_in_a_serverless_bundle(tmp_path, small):
    python, pip = empty_environment(tmp_path)
    run(*pip, "install", "-c", PINS, "--target", tmp_path, small, cwd=tmp_path)
    assert calls(tmp_path, python, WITH_URLLIB, (COMPLETION, {})) == [("small", "ok", 7)]


@pytest.mark.heavy
def test_a_type_checker_finds_its_types(tmp_path, small):
    python, _ = alone(tmp_path, small)
    program = "from inferslo.instrument import flush; reveal_type(flush())"
    checked = run(sys.executable, "-m", "mypy", "--python-executable", python, "-c", program, cwd=tmp_path)
    assert 'bool"' in checked


@pytest.mark.heavy
@pytest.mark.parametrize("editable", [False, True])
def test_either_package_can_be_removed_and_leaves_the_other_whole(tmp_path, small, full, editable):
    python, pip = alone(tmp_path, small)

    def after(*command):
        run(*pip, *command, cwd=tmp_path)
        return output(tmp_path, python, "-c", WHICH)

    install_full = ("install", "--no-deps", *(("-e", ROOT) if editable else (full,)))
    assert after(*install_full) == (f"{__version__} full", "")
    assert after("uninstall", "-y", "inferslo") == (f"{__version__} alone", "")
    assert after(*install_full) == (f"{__version__} full", "")
    assert after("uninstall", "-y", "inferslo-instrument") == (f"{__version__} full", "")
    assert after("install", small) == (f"{__version__} full", "")


@pytest.mark.heavy
def test_an_upgrade_that_the_full_package_hides_is_reported_once(tmp_path, small, full):
    later = tmp_path / "later"
    for path in ("packages", "src/inferslo/instrument"):
        shutil.copytree(ROOT / path, later / path)
    for path in ("LICENSE", "src/inferslo/py.typed"):
        shutil.copy(ROOT / path, later / path)
    (later / "src/inferslo/__init__.py").write_text('__version__ = "99.0"\n')
    python, pip = alone(tmp_path, small)
    run(*pip, "install", "--no-deps", full, wheel(later / "packages/instrument", later), cwd=tmp_path)
    used, warnings = output(tmp_path, python, "-c", WHICH)
    assert used == f"{__version__} full"
    assert warnings.count(f"inferslo {__version__} is in use, and inferslo-instrument 99.0 is not") == 1
    run(*pip, "uninstall", "-y", "inferslo", cwd=tmp_path)
    assert output(tmp_path, python, "-c", WHICH) == ("99.0 alone", "")
