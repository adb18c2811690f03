"""Starts, queries and kills the process that calls NVML. A hung driver call can be ended no other way."""

import json
import os
import select
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from inferslo.collector.telemetry.source import DriverHangError, TelemetryError

_SCRIPT = Path(__file__).with_name("nvml_child.py")
_START_SECONDS = 30  # Without persistence mode, the driver takes seconds to wake each GPU.
_MAX_UNKILLABLE = 2
_SEE_KERNEL_LOG = "look for NVRM lines in the kernel log (dmesg)"


class NvmlProcess:
    def __init__(self, timeout_seconds: float) -> None:
        self._timeout_seconds = timeout_seconds
        self._child: subprocess.Popen[bytes] | None = None
        self._undead: list[subprocess.Popen[bytes]] = []
        """Killed, but still inside the driver, where even SIGKILL has to wait."""
        self._lock = threading.Lock()
        self._closed = False

    def ask(self, question: str) -> dict[str, Any]:
        """Start the process if need be. If it hangs or dies, end it and raise TelemetryError."""
        seconds = self._timeout_seconds + (0 if self._child else _START_SECONDS)
        child = self._child or self._start()
        assert child.stdin and child.stdout
        deadline, line = time.monotonic() + seconds, b""
        readable = select.poll()
        readable.register(child.stdout, select.POLLIN)
        with suppress(BrokenPipeError):
            os.write(child.stdin.fileno(), f"{question}\n".encode())
        while not line.endswith(b"\n"):
            if not readable.poll(max(deadline - time.monotonic(), 0) * 1000):
                self.end()
                raise DriverHangError(f"the NVIDIA driver gave no answer in {seconds:g} s", _SEE_KERNEL_LOG)
            if not (more := os.read(child.stdout.fileno(), 2**16)):
                self.end()
                code = child.returncode or 0
                how = signal.strsignal(-code) if code < 0 else f"exit status {code}"
                raise TelemetryError(
                    f"the process that calls the NVIDIA driver died ({how})", _SEE_KERNEL_LOG
                )
            line += more
        reply: dict[str, Any] = json.loads(line)
        return reply

    def end(self) -> None:
        """Kill the process; the next query starts a new one. Only the thread that queries may call this."""
        with self._lock:
            child, self._child = self._child, None
        if child is not None:
            assert child.stdin and child.stdout
            child.kill()
            child.stdin.close()
            child.stdout.close()
            try:
                child.wait(1)
            except subprocess.TimeoutExpired:
                self._undead.append(child)

    def close(self) -> None:
        """Kill the process for good, from any thread."""
        with self._lock:
            self._closed = True
            if self._child is not None:
                self._child.kill()
                with suppress(subprocess.TimeoutExpired):
                    self._child.wait(1)

    def _start(self) -> "subprocess.Popen[bytes]":
        self._undead = [child for child in self._undead if child.poll() is None]
        with self._lock:
            if self._closed or len(self._undead) >= _MAX_UNKILLABLE:
                raise DriverHangError(
                    "the NVIDIA driver is stuck", f"{_SEE_KERNEL_LOG}; it may take a reboot"
                )
            try:
                # A session of its own keeps Ctrl-C from looking like a crash.
                self._child = subprocess.Popen(
                    [sys.executable, "-P", _SCRIPT],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,
                )
            except OSError as error:
                cause = f"cannot start the process that calls the NVIDIA driver ({error.strerror})"
                raise TelemetryError(cause, "check the limits on processes and memory") from None
            return self._child
