"""Starting servers on loopback, waiting for them, and stopping them."""

import socket
import ssl
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import httpx

NO_AUTHORITIES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
"""For `verify=` in clients of plain HTTP. Loading the usual certificates takes 20 ms each time."""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(check, what, seconds=60):
    """Return the first true result of `check`. A refused connection counts as not yet."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            if result := check():
                return result
        except httpx.TransportError:
            pass
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.1)


@contextmanager
def running(command, log, ready_url=None, ready_seconds=180, **options):
    """Run a process with its output appended to `log`, and stop it afterwards."""
    with Path(log).open("ab") as output:
        options = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output, **options}
        process = subprocess.Popen(list(map(str, command)), **options)

    def ready():
        assert process.poll() is None, f"{command[0]} exited:\n{Path(log).read_text()[-3000:]}"
        return httpx.get(ready_url, verify=NO_AUTHORITIES).is_success

    try:
        if ready_url:
            eventually(ready, ready_url, ready_seconds)
        yield process
    finally:
        process.terminate()
        try:
            process.wait(15)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
