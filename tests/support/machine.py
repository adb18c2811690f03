"""A machine for telemetry to read: a fake NVIDIA driver under the real binding, and metrics pages."""

import shutil
import socket
import subprocess
import tempfile
import threading
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from tests.support.needs import missing

LIBRARY = "libnvidia-ml.so.1"


@cache
def _compiled():
    compiler = shutil.which("cc") or missing("there is no C compiler to build the fake NVML with")
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_name("fake_nvml.c"), Path(folder, LIBRARY)
        subprocess.run([compiler, "-shared", "-fPIC", "-w", "-o", library, source], check=True)
        return library.read_bytes()


class FakeDriver:
    """Takes effect in processes that start with `environment`. fake_nvml.c shows the settings."""

    def __init__(self, folder, **settings):
        folder.mkdir(parents=True)
        self.library, self._file, self._xids = folder / LIBRARY, folder / "settings", folder / "xids"
        self.environment = {
            "LD_LIBRARY_PATH": str(folder),
            "FAKE_NVML": str(self._file),
            "FAKE_NVML_XIDS": str(self._xids),
        }
        self._settings = {}
        self.set(**settings)
        self.install()

    def install(self):
        self.library.write_bytes(_compiled())

    def set(self, **settings):
        self._settings |= settings
        _replace(self._file, "".join(f"{key} {int(value)}\n" for key, value in self._settings.items()))

    def hangs_on(self, question, starting):
        if starting and self._settings.get("init_hang"):
            return True
        return question.isdigit() and bool(self._settings.get("hang", 0) >> int(question) & 1)

    def raise_xids(self, *xids, gpu=0):
        _replace(self._xids, "".join(f"{gpu} {xid}\n" for xid in xids))


def _replace(path, text):
    path.with_suffix(".new").write_text(text)
    path.with_suffix(".new").replace(path)


def values(samples):
    """Return the samples by a short name: `gpu_clock_hertz GPU-fake-0 sm`."""
    return {
        " ".join([one.name.removeprefix("inferslo_"), *(value for _, value in one.labels)]): one.value
        for one in samples
    }


def http_reply(body, status=200, headers=""):
    body = body.encode() if isinstance(body, str) else body
    return f"HTTP/1.1 {status} X\r\nContent-Length: {len(body)}\r\n{headers}\r\n".encode() + body


class RawServer:
    """Answers each request with `reply`: bytes, or a function of the connection."""

    def __init__(self, listener, reply):
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self.reply = reply
        self.requests = []
        threading.Thread(target=self._serve, args=[listener], daemon=True).start()

    def _serve(self, listener):
        with suppress(OSError):
            while True:
                connection, _ = listener.accept()
                with connection, suppress(OSError):
                    self.requests.append(connection.recv(65536).decode())
                    self.reply(connection) if callable(self.reply) else connection.sendall(self.reply)


@contextmanager
def raw_server(reply):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield RawServer(listener, reply)
        listener.shutdown(socket.SHUT_RDWR)


def write_tree(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text + "\n")
