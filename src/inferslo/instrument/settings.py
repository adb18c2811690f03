"""What the transport and the middleware share: which calls are requests, their labels, and where lines go."""

import fnmatch
import re
from collections.abc import Iterable, Mapping

from inferslo.instrument.destinations import Target
from inferslo.instrument.labels import checked, from_environment, in_force, listed
from inferslo.instrument.measurement import Measurement
from inferslo.instrument.outbox import outbox_for
from inferslo.instrument.routes import PROBE_HEADER, is_housekeeping, is_prober


class Settings:
    def __init__(
        self, destination: Target, paths: Iterable[str] | None, labels: Mapping[str, object]
    ) -> None:
        self._outbox = outbox_for(destination)
        self._labels = from_environment() | checked(labels)
        globs = [paths] if isinstance(paths, str) else list(paths or listed("INFERSLO_PATHS"))
        self._paths = re.compile("|".join(map(fnmatch.translate, globs))) if globs else None

    def counts(self, method: str, path: str, headers: Mapping[str, str]) -> bool:
        if PROBE_HEADER in headers or is_prober(headers.get("user-agent", "")):
            return False
        if self._paths:
            return method not in ("OPTIONS", "HEAD") and bool(self._paths.match(path))
        return method == "POST" and not is_housekeeping(method, path)

    def begin(self) -> Measurement:
        return Measurement(self._outbox, {**self._labels, **in_force()})
