"""What a test needs from outside: reference data and other projects' programs."""

import fcntl
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from shlex import quote

import pytest

ROOT = Path(__file__).resolve().parents[2]
TOOLS = Path(os.environ.get("INFERSLO_TOOLS", ROOT / ".tools"))


def missing(why):
    """Skip on a developer's machine. In CI, fail: a skipped test would pass unnoticed."""
    if os.environ.get("CI"):
        pytest.fail(why, pytrace=False)
    pytest.skip(why)


def reference_data(name):
    path = Path(os.environ.get("INFERSLO_REFERENCE_DATA", "")) / name
    if not os.environ.get("INFERSLO_REFERENCE_DATA") or not path.exists():
        missing(f"set INFERSLO_REFERENCE_DATA to a folder that holds {name}")
    return path


@contextmanager
def installing(name="debian"):
    """Let one process at a time install into this folder of .tools."""
    TOOLS.mkdir(parents=True, exist_ok=True)
    with (TOOLS / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def install_step(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    if result.returncode:
        missing(f"{' '.join(map(str, command))} failed:\n{result.stdout[-1500:]}{result.stderr[-1500:]}")
    return result.stdout


def debian_program(program, package, *libraries):
    """Return a program's path, unpacking Debian's package into .tools if it is not on the PATH.

    Unpacking needs no root and, unlike installing, starts no system service. Name the
    packages of any shared libraries that a bare system lacks.
    """
    if found := shutil.which(program):
        return found
    home = TOOLS / "debian"
    with installing():
        if not (found := _unpacked(home, program)):
            _unpack(home, _apt(home, program), package, *libraries)
            found = _unpacked(home, program) or missing(f"Debian's {package} package has no {program}")
        return _with_libraries(home, found) if libraries else found


def chromium_program():
    """Return Chromium from the PATH, or else Debian's headless build with the libraries it lacks."""
    if found := shutil.which("chromium") or shutil.which("chromium-browser"):
        return found
    # A folder of its own keeps its many libraries from the other programs.
    home, package = TOOLS / "chromium", "chromium-headless-shell"
    program = home / "usr/lib/chromium" / package
    with installing("chromium"):
        if not (home / package).exists():
            with installing():
                apt = _apt(TOOLS / "debian", "chromium")
            plan = install_step(
                *apt, "install", "--simulate", "--no-install-recommends", "--reinstall", package
            )
            home.mkdir(exist_ok=True)
            _unpack(home, apt, *re.findall(r"^Inst (\S+)", plan, re.MULTILINE))
        return _with_libraries(home, str(program))


def _apt(home, program):
    """Return apt-get's command line, with package lists of its own in `home`."""
    if not shutil.which("apt-get"):
        missing(f"{program} is not on the PATH, and there is no apt-get to fetch it with")
    lists = home / "lists"
    apt = ["apt-get", "-qq", f"-oDir::State::Lists={lists}", f"-oDir::Cache={home}"]
    if not any(lists.glob("*Packages*")):
        (lists / "partial").mkdir(parents=True, exist_ok=True)
        install_step(*apt, "update")
    return apt


def _unpack(home, apt, *packages):
    install_step(*apt, "download", *packages, cwd=home)
    for archive in home.glob("*.deb"):
        install_step("dpkg", "-x", archive, home)
        archive.unlink()


def _with_libraries(home, program):
    patterns = ("lib/*-linux-*", "usr/lib/*-linux-*", "usr/lib/*-linux-*/pulseaudio")
    folders = ":".join(str(folder) for pattern in patterns for folder in home.glob(pattern))
    wrapper = home / Path(program).name
    if not wrapper.exists():
        wrapper.write_text(f'#!/bin/sh\nLD_LIBRARY_PATH={quote(folders)} exec {quote(program)} "$@"\n')
        wrapper.chmod(0o755)
    return str(wrapper)


def _unpacked(home, program):
    return shutil.which(program, path=f"{home}/usr/bin:{home}/usr/sbin")


def conda_program(program, environment, *packages):
    """Return a program's path, installing these conda-forge packages into .tools if need be."""
    home = TOOLS / environment
    with installing(environment):
        if not (home / "bin" / program).exists():
            if not shutil.which("micromamba"):
                missing(f"install micromamba, which fetches {program} from conda-forge")
            install_step("micromamba", "create", "-qy", "-p", home, "-c", "conda-forge", *packages)
    return str(home / "bin" / program)


def python_program(program, environment, *requirements, then=None):
    """Return a program's path, installing these packages into their own environment if need be.

    `then` is given the environment's Python, to finish the installation.
    """
    home = TOOLS / environment
    with installing(environment):
        if not (home / "installed").exists():
            install_step(sys.executable, "-m", "venv", home)
            install_step(home / "bin/python", "-m", "pip", "install", "-q", "--no-compile", *requirements)
            if then:
                then(home / "bin/python")
            (home / "installed").touch()
    return str(home / "bin" / program)
