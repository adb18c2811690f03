"""The loop's pauses between rounds, which a scrape or a stop may cut short."""

import threading
import time


class PollWait:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._since: float | None = None
        """When the present pause began."""
        self._cut = self._ended = False

    def take(self, seconds: float) -> bool:
        """Return whether to go on."""
        with self._changed:
            self._since, self._cut = time.monotonic(), False
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._cut or self._ended, seconds)
            self._since = None
            return not self._ended

    def cut_short(self, if_over: float, patience: float) -> None:
        """End a pause that has lasted so many seconds, and wait a little for the round that follows."""
        with self._changed:
            if self._since is not None and time.monotonic() - self._since > if_over:
                self._cut = True
                self._changed.notify_all()
            self._changed.wait_for(lambda: not self._cut, patience)

    def end(self) -> None:
        with self._changed:
            self._ended = True
            self._changed.notify_all()
