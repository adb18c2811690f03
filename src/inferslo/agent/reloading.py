"""Decides when the configuration is read again, and what of it can be put in force."""

import logging
import math
from collections.abc import Callable
from pathlib import Path

from inferslo.agent.default_state import record_owner
from inferslo.agent.runtime import Runtime
from inferslo.agent.warnings import warnings
from inferslo.config.schema import Config
from inferslo.errors import UsageError

SETTLE_SECONDS = 1.5
CUT_SHORT_SECONDS = 30.0
"""How long a file that looks half written is given to be finished."""
_RETRY_SECONDS = 30.0

log = logging.getLogger(__name__)


class Reloader:
    """Goes by the file's content, so it does not matter whether it is rewritten, renamed or relinked."""

    def __init__(self, path: Path | None, read: Callable[[], Config]) -> None:
        """`read` loads the file and applies the command line. Its first result is `first`."""
        # A pipe, as from `--config <(…)`, can be read only once.
        self._path = path if path and path.is_file() else None
        self._read = read
        self._in_force = self._tried = self._seen = self._content()
        self.first = self._loaded = read()
        self._seen_at = 0.0
        self._retry_at = math.inf
        self._asked = False

    def ask(self) -> None:
        """Reload at the next step, whether or not the file has changed. Safe in a signal handler."""
        self._asked = True

    def step(self, runtime: Runtime, now: float) -> None:
        """`now` is by a clock that does not step."""
        asked, self._asked = self._asked, False
        if self._path is None:
            if asked:
                log.warning("there is nothing to reload, since --config names no file")
            return
        if (content := self._content()) != self._seen:
            self._seen, self._seen_at = content, now
        settled = now - self._seen_at >= (CUT_SHORT_SECONDS if self._cut_short(content) else SETTLE_SECONDS)
        news = asked or content != self._tried
        if not (asked or (settled and (news or now >= self._retry_at))):
            return
        self._tried, self._retry_at, troubles = content, now + _RETRY_SECONDS, runtime.self_health
        try:
            self._apply(runtime, self._path, content, forced=asked)
        except Exception as error:
            problem = _explained(runtime, error)
            if news or problem.splitlines()[0] != troubles.config_problem:
                troubles.reloads["rejected"] += 1
                for line in problem.splitlines():
                    log.error("the old configuration stays in force: %s", line)
            troubles.config_problem = problem.splitlines()[0]

    def _apply(self, runtime: Runtime, path: Path, content: bytes | None, *, forced: bool) -> None:
        config = self._read()
        if self._content() != content:
            self._tried, self._asked = self._in_force, forced  # It is being written.
            return
        changed = forced or config != self._loaded
        if changed:
            usable = _keeping_what_is_fixed(config, runtime.engine.config)
            runtime.rehearse(usable)
        # What fails from here on has interrupted the agent, so it is not tried again unasked.
        self._retry_at = math.inf
        if changed:
            runtime.reload(usable)
            record_owner(usable)
            for name, setting in _FIXED.items():
                if setting(config) != setting(self.first):
                    log.warning("%s cannot change while the agent runs; restart it for that", name)
            for warning in warnings(usable):
                log.warning("%s", warning)
        self._in_force, self._loaded, runtime.self_health.config_problem = content, config, None
        runtime.self_health.reloads["applied"] += 1
        log.info("reloaded %s%s", path, "" if changed else ", which changes no setting")

    def _content(self) -> bytes | None:
        try:
            return self._path.read_bytes() if self._path else None
        except OSError:
            return None

    def _cut_short(self, content: bytes | None) -> bool:
        """The first part of a file is often valid by itself, and would drop whatever follows it."""
        before = self._in_force or b""
        if not content or not content.strip():
            return True
        lost_its_newline = before.endswith(b"\n") and not content.endswith(b"\n")
        return content != before and (before.startswith(content) or lost_its_newline)


_FIXED: dict[str, Callable[[Config], object]] = {
    "listen": lambda config: config.listen,
    "state": lambda config: config.state_folder,
    "access.tls": lambda config: config.access.tls,
}


def _keeping_what_is_fixed(new: Config, running: Config) -> Config:
    access = new.access.model_copy(update={"tls": running.access.tls})
    return new.model_copy(update={"listen": running.listen, "state": running.state, "access": access})


def _explained(runtime: Runtime, error: Exception) -> str:
    if isinstance(error, UsageError):
        return str(error)
    with runtime.engine.log_errors("reload"):
        raise error
    return "an unexpected error, which is in the agent's log"
