"""Tells a log that leaves the status off its good requests from one that cannot show a failure at all."""

from collections.abc import Callable

import numpy as np

from inferslo.records import NO_STATUS, BlindSpot, Mask

MAX_RUN = 100
"""So many requests in a row may lack a status in a log that writes one. After that it has stopped."""


class MissingStatus:
    """One for each stream. A line is weighed only against those before it, so blocks may end anywhere."""

    def __init__(self, *, is_push: bool = False) -> None:
        self._is_push = is_push
        self._names_only_failures = False
        self._since_status: int | None = None
        """How many requests have followed the last one with a status, or None before any."""
        self._leading = 0
        """How many came before the first status."""
        self._has_good_status = self._other_lines_have_errors = False

    def blind_rows(
        self, has_status: Mask, ok: Mask, keep: Mask, has_error_key: Callable[[int], bool]
    ) -> dict[BlindSpot, Mask]:
        """Take a block's lines, of which `keep` are requests. Return those that are ok by default alone."""
        self._weigh(has_status, ok, keep, has_error_key)
        has_status, ok = has_status[keep], ok[keep]
        if not len(ok):
            return {}
        if self._since_status is None:
            self._leading += int(has_status.argmax()) if has_status.any() else len(ok)
            self._names_only_failures |= bool(has_status.any()) and 0 < self._leading <= MAX_RUN
        if has_status.all():
            self._since_status = 0
            return {}
        rows = np.arange(len(ok))
        before = -1 - (MAX_RUN if self._since_status is None else self._since_status)
        run = rows - np.maximum.accumulate(np.where(has_status, rows, before))
        if self._since_status is not None or has_status.any():
            self._since_status = int(run[-1])
        blind = ok & (run > MAX_RUN)
        return {NO_STATUS: blind} if blind.any() else {}

    @property
    def trusted(self) -> bool:
        """Whether a line that names no outcome is known to be a success."""
        # A push may hold a single failure, whose log's good lines came in other pushes.
        alone = self._is_push and self._since_status is not None and not self._has_good_status
        return self._names_only_failures or alone

    def _weigh(self, has_status: Mask, ok: Mask, keep: Mask, has_error_key: Callable[[int], bool]) -> None:
        """Look for a sign that only failures are named. Most signs count only before any good status."""
        self._names_only_failures |= bool((keep & ~ok & ~has_status).any())
        if self._names_only_failures or self._has_good_status:
            return
        good = keep & ok & has_status
        self._has_good_status = bool(good.any())
        early = ~np.logical_or.accumulate(good)
        silent, failed = early & keep & ok & ~has_status, early & keep & ~ok
        had_silent, had_failed = self._leading > 0, self._since_status is not None
        self._names_only_failures = bool((had_silent or silent.any()) and (had_failed or failed.any()))
        # An application's own error messages may be why a table has a column for them.
        others = np.logical_or.accumulate(~keep & ~ok & ~has_status) | self._other_lines_have_errors
        self._other_lines_have_errors = bool(others[-1])
        if len(rows := np.flatnonzero(silent & ~others)):
            self._names_only_failures |= any(map(has_error_key, {int(rows[0]), int(rows[-1])}))
