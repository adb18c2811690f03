"""Decides when the configuration is read again, validates it, and prepares the handover to the next run."""

import logging
import math
import os
import sqlite3
import subprocess
from collections.abc import Callable
from pathlib import Path

from inferslo.agent import handover
from inferslo.agent.default_state import with_own_state
from inferslo.agent.handover import Handover, Inputs, Settings
from inferslo.agent.runtime import Runtime
from inferslo.config.schema import Config
from inferslo.errors import UsageError
from inferslo.ledger.folder import Folder

SETTLE_SECONDS = 1.5
CUT_SHORT_SECONDS = 30.0
"""How long a file that looks half written is given to be finished."""
_RETRY_SECONDS = 30.0
_TRIAL_SECONDS = 60

log = logging.getLogger(__name__)


class Reloader:
    """Goes by the file's content, so it does not matter whether it is rewritten, renamed or relinked."""

    def __init__(
        self, path: Path | None, read: Callable[[bytes | None], Config], received: Handover | None = None
    ) -> None:
        """`read` loads this content, or else the file, and applies the command line."""
        # A pipe, as from `--config <(…)`, can be read only once.
        self._path = path if path and (received or path.is_file()) else None
        self._read = read
        self._in_force = received.settings.text if received else self._content()
        self._tried = self._seen = received.new.text if received else self._in_force
        self._loaded = read(self._in_force)
        self._seen_at = 0.0
        self._retry_at = math.inf
        self._asked = False
        self._received = received
        self._next: Settings | None = None

    def config(self) -> Config:
        """Return the configuration to start with."""
        if not (received := self._received):
            return with_own_state(self._loaded)
        kept = {"listen": received.listen, "state": os.fsdecode(received.settings.state)}
        return self._loaded.model_copy(update=kept)

    def ask(self) -> None:
        """Reload at the next step, whether or not the file has changed. Safe in a signal handler."""
        self._asked = True

    def step(self, runtime: Runtime, now: float) -> bool:
        """Return whether it is time to stop and `hand_over`. `now` is by a monotonic clock."""
        asked, self._asked = self._asked, False
        if self._path is None:
            if asked:
                log.warning("there is nothing to reload, since --config names no file")
            return False
        if (content := self._content()) != self._seen:
            self._seen, self._seen_at = content, now
        settled = now - self._seen_at >= (CUT_SHORT_SECONDS if self._cut_short(content) else SETTLE_SECONDS)
        changed = asked or content != self._tried
        if not (asked or (settled and (changed or now >= self._retry_at))):
            return False
        self._tried, self._retry_at, health = content, now + _RETRY_SECONDS, runtime.self_health
        try:
            config = self._read(content)
            if content is None:  # The file has only just come back.
                return False
            if asked or config != self._loaded:
                self._next = Settings(content, os.fsencode(self._validate(runtime, config)))
                return True
        except Exception as error:
            if not isinstance(error, UsageError):
                with runtime.engine.log_errors("reload"):
                    raise
            problem = explained(error)
            if changed or problem.splitlines()[0] != health.config_problem:
                health.reloads["rejected"] += 1
                log_rejection(problem)
            health.config_problem = problem.splitlines()[0]
        else:
            self._in_force, self._retry_at, health.config_problem = content, math.inf, None
            health.reloads["applied"] += 1
            log.info("reloaded %s, which changes no setting", self._path)
        return False

    def hand_over(self, runtime: Runtime, listener: int, inputs: Inputs) -> Handover:
        """Call it once the runtime has stopped. A new state folder that has no ledger gets a copy."""
        assert self._next is not None and self._in_force is not None
        config, health = runtime.engine.config, runtime.self_health
        result = Handover(
            listen=config.listen,
            listener=listener,
            new=self._next,
            old=Settings(self._in_force, os.fsencode(config.state_folder)),
            inputs=inputs,
            hops=runtime.lasting.hops,
            reloads=dict(health.reloads),
            old_profile=runtime.engine.profile,
            old_receivers=list(runtime.lasting.outbox),
            counts_in_doubt=health.doubts_counts(),
        )
        folder = Path(os.fsdecode(self._next.state))
        try:
            result.ledger_copied = runtime.state.copy_to(folder)
        except (OSError, sqlite3.Error, UsageError) as error:
            result.failure = f"cannot copy the ledger to {folder} ({error}); choose another state"
        if result.ledger_copied:
            log.info("the ledger has been copied to %s; %s is no longer used", folder, config.state_folder)
        elif runtime.state.problem or not (result.failure or runtime.state.folder.is_at(folder)):
            inputs.stored = False
        return result

    def _validate(self, runtime: Runtime, config: Config) -> Path:
        """Raise most of what would keep it from starting. Return its state folder."""
        running, state = runtime.engine.config, runtime.state
        stays = config.state == self._loaded.state
        folder = running.state_folder if stays else with_own_state(config).state_folder
        if not state.folder.is_at(folder):
            Folder(folder).check_usable()
        elif state.problem:
            # What has been read since exists only in this process.
            raise UsageError(
                f"it waits until the ledger can be written ({state.problem}); mend that, or change `state`"
            )
        runtime.rehearse(config.model_copy(update={"listen": running.listen, "state": str(folder)}))
        check_program()
        if config.listen != self._loaded.listen:
            log.warning("listen cannot change while the agent runs; restart it for that")
        return folder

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


def check_program() -> None:
    """After `exec` there is no way back, and the installation may have been removed or half upgraded."""
    try:
        subprocess.run(
            handover.command(),
            env=os.environ | {handover.VARIABLE: handover.TRIAL},
            stdin=subprocess.DEVNULL,
            timeout=_TRIAL_SECONDS,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        raise UsageError("the installed inferslo no longer starts; install it again") from None


def fall_back(received: Handover, error: Exception) -> None:
    """The new configuration could not start. Have the next run take the old one, with the old state."""
    if not isinstance(error, UsageError):
        log.error("unexpected error at the start; please report it", exc_info=error)
    received.failure = explained(error)
    if received.ledger_copied:  # It would be out of date by the next attempt.
        Folder(Path(os.fsdecode(received.new.state))).delete_ledger()


def explained(error: Exception) -> str:
    return str(error) if isinstance(error, UsageError) else "an unexpected error, which is in the agent's log"


def log_rejection(problem: str) -> None:
    for line in problem.splitlines():
        log.error("the old configuration stays in force: %s", line)
