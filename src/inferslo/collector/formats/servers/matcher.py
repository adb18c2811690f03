"""Runs users' regular expressions in another process, where one that runs away can be stopped.

Python's `re` backtracks, holds the interpreter's lock while it does, and can be interrupted only in a
main thread. No inspection of a pattern catches every slow one: `.*a.*b.*c` is enough on a long line.
"""

import atexit
import marshal
import subprocess
import sys
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path

Result = tuple[str | None, ...] | None
"""A line's groups, None if it did not match, or no groups if it took too long."""

_TICKS_A_BLOCK = 20
_LINES_A_JOB = 2000
"""Keeps the worker small."""


class Matcher:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._worker: subprocess.Popen[bytes] | None = None

    def search(self, pattern: str, lines: list[str]) -> list[Result]:
        results: list[Result] = []
        ticks, tries = _TICKS_A_BLOCK, 2
        with self._lock:
            while len(results) < len(lines) and ticks > 0 and tries:
                job = pattern, lines[len(results) : len(results) + _LINES_A_JOB], ticks
                try:
                    ticks, found = self._ask(marshal.dumps(job))
                    results += found
                except (OSError, EOFError, ValueError):
                    # Something may have killed the worker while it was idle.
                    self.close()
                    tries -= 1
        return results + [()] * (len(lines) - len(results))

    def close(self) -> None:
        worker, self._worker = self._worker, None
        if worker:
            worker.kill()
            with suppress(OSError, ValueError):
                worker.communicate()

    def _ask(self, job: bytes) -> tuple[int, list[Result]]:
        worker = self._worker = self._worker or subprocess.Popen(
            [sys.executable, "-I", "-S", Path(__file__).with_name("matcher_worker.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # Ctrl-C is for the agent, which may still have lines to read.
        )
        assert worker.stdin and worker.stdout
        marshal.dump(job, worker.stdin)
        worker.stdin.flush()
        # As bytes within bytes, because `load` would read the pipe once for every small object.
        ticks, results = marshal.loads(marshal.load(worker.stdout))
        return ticks, results


@cache
def shared_matcher() -> Matcher:
    """One process serves every stream, since a glob may match hundreds of files."""
    matcher = Matcher()
    atexit.register(matcher.close)
    return matcher
