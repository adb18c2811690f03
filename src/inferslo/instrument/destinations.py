"""Where lines go: a file, or the agent's POST /v1/requests."""

import http.client
import os
import select
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol
from urllib.parse import urlsplit

from inferslo.instrument import credentials

Target = str | os.PathLike[str] | None

LOCAL_AGENT = "http://127.0.0.1:9821"
_PUSH_PATH = "/v1/requests"
_TIMEOUT_SECONDS = 10


class RefusedError(Exception):
    """Trying again would not help. The text gives the cause and the fix."""


@dataclass
class LineBatch:
    """Lines that are sent together, and again together on a retry."""

    unsent: bytes
    key: str = field(default_factory=lambda: os.urandom(16).hex())


class Destination(Protocol):
    name: str
    linger_seconds: float
    """How long to wait for more lines to send along."""

    def deliver(self, batch: LineBatch) -> None:
        """Raise OSError if a later attempt might work, and RefusedError if not."""


class File:
    # A process that a signal ends takes its waiting lines with it, and a write is cheap.
    linger_seconds = 0.0

    def __init__(self, path: str) -> None:
        self.name = path

    def deliver(self, batch: LineBatch) -> None:
        # Opening the name each time follows any rotation, and leaves no descriptor for a fork to inherit.
        try:
            log = self._open()
        except FileNotFoundError:
            Path(self.name).parent.mkdir(parents=True, exist_ok=True)
            log = self._open()
        try:
            while data := batch.unsent:
                # Whole lines, and few enough that even a pipe keeps them apart from another process's.
                end = data.rfind(b"\n", 0, select.PIPE_BUF) + 1 or data.index(b"\n") + 1
                batch.unsent = data[os.write(log, data[:end]) :]
        finally:
            os.close(log)

    def _open(self) -> int:
        return os.open(self.name, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)


class Agent:
    """Uses http.client, so that a push is itself never measured, proxied or redirected."""

    linger_seconds = 0.2

    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.username or parts.query:
            raise ValueError
        # Sockets import this codec on first use. A fork during that import would hang the child's thread.
        parts.hostname.encode("idna")
        self._secure = parts.scheme == "https"
        self._host, self._port = parts.hostname, parts.port or (443 if self._secure else 80)
        self._root = parts.path.rstrip("/").removesuffix(_PUSH_PATH)
        self.url = f"{parts.scheme}://{parts.netloc}{self._root}"
        self.name = self.url + _PUSH_PATH

    def deliver(self, batch: LineBatch) -> None:
        headers = {"Content-Type": "application/x-ndjson", "Idempotency-Key": batch.key}
        status, _ = self.ask("POST", _PUSH_PATH, batch.unsent, headers, 65536)
        if status >= 500 or status in (408, 429):
            raise OSError(f"HTTP {status}")
        if status >= 300:
            raise RefusedError(f"{self.name} answered {status}; check that it is the agent's address")

    def ask(
        self, method: str, path: str, body: bytes | None, headers: dict[str, str], most_bytes: int
    ) -> tuple[int, bytes]:
        """Return the status and the body, or raise OSError."""
        headers = headers | credentials.authorization(reading=method == "GET")
        connection = self._connect()
        try:
            connection.request(method, self._root + path, body, headers)
            reply = connection.getresponse()
            status, answer = reply.status, reply.read(most_bytes)
        except ssl.SSLCertVerificationError as error:
            raise OSError(f"{error.verify_message.rstrip('.')}; {credentials.UNTRUSTED}") from None
        except http.client.HTTPException as error:
            raise OSError(type(error).__name__) from None
        finally:
            connection.close()
        # Worth another attempt: while a token is replaced, one side has the new one first.
        if status in (401, 403):
            fix = "add its name to access.hosts" if b"access.hosts" in answer else credentials.REFUSED
            raise OSError(f"HTTP {status}; {fix}")
        return status, answer

    def _connect(self) -> http.client.HTTPConnection:
        if not self._secure:
            return http.client.HTTPConnection(self._host, self._port, timeout=_TIMEOUT_SECONDS)
        context = credentials.tls_context()
        return http.client.HTTPSConnection(self._host, self._port, timeout=_TIMEOUT_SECONDS, context=context)


class Unusable:
    # It is not quoted, because it may hold a password.
    name = "the destination"
    linger_seconds = 0.0
    problem = f"the destination is unusable; give a file's path, or a plain URL such as {LOCAL_AGENT}"

    def deliver(self, batch: LineBatch) -> None:
        raise RefusedError(self.problem)


def spell(target: Target) -> str:
    """Return the destination as given, or else the environment's, or else the local agent."""
    return os.fspath(target or os.environ.get("INFERSLO_DESTINATION", "").strip() or LOCAL_AGENT)


def destination(text: str) -> Destination:
    host, colon, port = text.removesuffix(_PUSH_PATH).rstrip("/").rpartition(":")
    if colon and port.isdigit() and "/" not in host:  # The agent's --listen is written this way.
        text = f"http://{text}"
    try:
        return Agent(text) if "://" in text else File(str(Path(text).expanduser().absolute()))
    except (ValueError, RuntimeError, OSError):
        return Unusable()
