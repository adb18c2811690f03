import subprocess

import pytest

from tests.collector.tail.harness import Reader, numbered, text
from tests.support.needs import debian_program

POLICIES = {
    "rename": "create",
    "compress": "create\ncompress",
    "delaycompress": "create\ncompress\ndelaycompress",
    "copytruncate": "copytruncate",
    "copytruncate-compress": "copytruncate\ncompress",
    "dateext": "create\ncompress\ndateext\ndateformat -%Y%m%d-{round}",
    "extension": "create\nextension .log\ndateext\ndateformat -%Y-%m-%d-{round}",
}


@pytest.fixture(scope="module")
def logrotate():
    return debian_program("logrotate", "logrotate", "libpopt0")


@pytest.mark.parametrize("pattern", ["app.log", "app*"])
@pytest.mark.parametrize("policy", POLICIES)
def test_each_line_counts_once_under_logrotate(logrotate, tmp_path, policy, pattern):
    log, config = tmp_path / "app.log", tmp_path / "logrotate.conf"
    log.touch()
    reader = Reader(tmp_path / pattern)
    reader.read()
    written = []

    def write(label):
        written.extend(lines := numbered(label, 300))
        with log.open("ab") as writer:
            writer.write(text(lines))

    for number in range(9):
        write(f"early {number}")
        if reader.follower:
            reader.read()
        if number == 3:
            reader.stop()
        write(f"late {number}")
        config.write_text(f'"{log}" {{\nrotate 20\n{POLICIES[policy].format(round=number)}\n}}\n')
        config.chmod(0o644)
        subprocess.run([logrotate, "--force", "--state", tmp_path / "status", config], check=True)
        if number == 6:
            reader.start()
    reader.settle()
    assert len(list(tmp_path.glob("app*"))) == 10
    assert sorted(reader.lines) == sorted(written)
    assert not reader.follower.gaps
    reader.stop()
