"""Tells a log that leaves the status off its good requests from one that cannot show a failure at all."""

import numpy as np

from inferslo.records import NO_STATUS, BlindSpot, Mask

MAX_RUN = 100
"""So many requests in a row may lack a status in a log that writes one. After that it has stopped."""


class MissingStatus:
    """One for each stream."""

    def __init__(self) -> None:
        self.names_only_failures = False
        """Whether a line that names no outcome is known to be a success. A format may set it."""
        self._since_status: int | None = None
        """How many requests have followed the last one with a status, or None before any."""
        self._leading = 0
        """How many came before the first status."""
        self._has_good_status = self._other_lines_have_errors = False

    def blind_rows(
        self, has_status: Mask, ok: Mask, keep: Mask, *, has_error_key: bool
    ) -> dict[BlindSpot, Mask]:
        """Take a block's lines, of which `keep` are requests. Return those that are ok by default alone."""
        # An application's own error messages say nothing of how its requests' lines are written.
        self._other_lines_have_errors |= bool((~keep & ~ok & ~has_status).any())
        has_status, ok = has_status[keep], ok[keep]
        if not len(ok):
            return {}
        self._has_good_status = self._has_good_status or bool((has_status & ok).any())
        if self._since_status is None:
            self._leading += int(has_status.argmax()) if has_status.any() else len(ok)
            self.names_only_failures |= bool(has_status.any()) and 0 < self._leading <= MAX_RUN
        if has_status.all():
            self._since_status = 0
            return {}
        self.names_only_failures |= bool((~ok & ~has_status).any()) or (
            has_error_key and not (self._other_lines_have_errors or self._has_good_status)
        )
        rows = np.arange(len(ok))
        before = -1 - (MAX_RUN if self._since_status is None else self._since_status)
        run = rows - np.maximum.accumulate(np.where(has_status, rows, before))
        if self._since_status is not None or has_status.any():
            self._since_status = int(run[-1])
        blind = ok & (run > MAX_RUN)
        return {NO_STATUS: blind} if blind.any() else {}

    @property
    def trusted(self) -> bool:
        """Statuses that have all been failures are also a sign that only failures get one."""
        return self.names_only_failures or (self._since_status is not None and not self._has_good_status)
