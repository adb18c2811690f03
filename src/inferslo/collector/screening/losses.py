"""Notices when the requests that wait for a setting are too many for the rest to stand for them."""

from collections.abc import Iterator

import numpy as np

from inferslo.records import BlindSpot, Mask


class Losses:
    def __init__(self) -> None:
        self._kept = self._kept_failures = self._rejected = self._rejected_failures = 0
        self._message = ""

    def keep(self, rows: Mask, failed: Mask) -> None:
        self._kept += int(np.count_nonzero(rows))
        self._kept_failures += int(np.count_nonzero(rows & failed))

    def reject(self, rows: Mask, failed: Mask, message: str) -> None:
        """`message` has the cause, and after a semicolon the setting."""
        self._rejected += int(np.count_nonzero(rows))
        self._rejected_failures += int(np.count_nonzero(rows & failed))
        self._message = self._message or message

    def doubts(self, min_lines: int) -> Iterator[BlindSpot]:
        lost_most = self._rejected > self._kept or self._rejected_failures > self._kept_failures
        if self._kept and lost_most and self._rejected >= min_lines:
            cause, _, fix = self._message.partition("; ")
            share = "requests" if self._rejected > self._kept else "failures"
            yield BlindSpot("requests", f"most {share} are rejected, as {cause}", fix)
