"""Counts the requests under way, so that a concurrency limit holds from the moment it is advised."""

import math
import threading
from collections.abc import Callable, Mapping, Sequence

from inferslo.instrument.advice import Advice
from inferslo.instrument.scopes import within


class InFlight:
    def __init__(self, processes: int) -> None:
        self._processes = processes
        self._admitting = threading.Lock()
        self._requests: dict[object, Mapping[str, str]] = {}

    def admit(self, labels: Mapping[str, str], limits: Sequence[Advice]) -> Callable[[], object] | None:
        """Return what to call when the request ends, or None if one of the limits leaves no room."""
        with self._admitting:
            if any(map(self._is_full, limits)):
                return None
            self._requests[place := object()] = labels
        # Leaving takes no lock: the garbage collector may end a request while this thread holds it.
        return lambda: self._requests.pop(place, None)

    def _is_full(self, limit: Advice) -> bool:
        room = math.ceil(limit.parameters["max_concurrency"] / self._processes)
        return bool(sum(within(limit.scope, labels) for labels in self._requests.copy().values()) >= room)
