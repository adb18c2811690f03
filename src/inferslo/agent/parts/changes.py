"""Decides when a change of state is worth a line in the log."""

from collections import deque

from inferslo.units import HOUR

_MAX_LINES_AN_HOUR = 10


class Changes:
    """A failure is told once and its end once. What keeps coming and going is soon left unsaid."""

    def __init__(self, usual: object) -> None:
        self._told = usual
        self._told_at: deque[float] = deque(maxlen=_MAX_LINES_AN_HOUR)

    def is_news(self, state: object, now: float) -> bool:
        """A state for which this returns True counts as told."""
        flapping = len(self._told_at) == _MAX_LINES_AN_HOUR and abs(now - self._told_at[0]) < HOUR
        if state is self._told or flapping:
            return False
        self._told = state
        self._told_at.append(now)
        return True
