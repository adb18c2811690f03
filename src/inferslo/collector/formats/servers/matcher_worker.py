"""The process behind `matcher`. It imports nothing of ours, to stay small, and ends with its input."""

import marshal
import re
import signal
import sys
from typing import Any

_TICK_SECONDS = 0.1
"""Of CPU time, so a busy machine stops nothing. A line may take one whole tick, and a usual one takes µs."""


class _Search:
    def __init__(self, pattern: str, lines: list[str], ticks_left: int) -> None:
        self._search, self._lines = re.compile(pattern).search, lines
        self._results: list[Any] = []
        self._ticks_left, self._done_at_tick, self._armed = ticks_left, -1, False

    def run(self) -> tuple[int, list[Any]]:
        """Return the ticks that are left, and a result for each line that was reached."""
        results, search = self._results, self._search
        signal.signal(signal.SIGPROF, self._tick)
        signal.setitimer(signal.ITIMER_PROF, _TICK_SECONDS, _TICK_SECONDS)
        while len(results) < len(self._lines) and self._ticks_left > 0:
            try:
                self._armed = True
                for line in self._lines[len(results) :]:
                    found = search(line)
                    results.append(found and found.groups())
                self._armed = False
            except (TimeoutError, MemoryError):
                self._armed = False
                results.append(())
        signal.setitimer(signal.ITIMER_PROF, 0)
        return self._ticks_left, results[: len(self._lines)]

    def _tick(self, *_: object) -> None:
        self._ticks_left -= 1
        stuck, self._done_at_tick = self._done_at_tick == len(self._results), len(self._results)
        if self._armed and (stuck or self._ticks_left <= 0):
            self._armed = False
            raise TimeoutError


if __name__ == "__main__":
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        job = marshal.loads(marshal.load(sys.stdin.buffer))
        marshal.dump(marshal.dumps(_Search(*job).run()), sys.stdout.buffer)
        sys.stdout.buffer.flush()
