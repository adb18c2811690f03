"""What a reload passes across `exec`: the port, the open inputs, and the little that no ledger holds."""

import os
import signal
import sys
import tempfile
from collections import Counter
from contextlib import suppress
from typing import NoReturn

import msgspec

from inferslo.collector.otlp.hops import Hops
from inferslo.collector.stdin import Unfinished
from inferslo.collector.tail import OpenLog
from inferslo.ledger.outbox import Addressee
from inferslo.ledger.profile import Profile

VARIABLE = "_INFERSLO_HANDOVER"
"""Holds the descriptor of the file that the handover is in, or TRIAL."""
TRIAL = "trial"
"""Has `inferslo run` load its code and exit."""
SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)
"""Blocked across `exec`, until the next program has handlers for them."""


class Settings(msgspec.Struct, frozen=True):
    """A configuration as it was validated. Its file may have changed again since."""

    text: bytes
    state: bytes


class Inputs(msgspec.Struct):
    logs: list[OpenLog] = []
    stdin: Unfinished | None = None
    stored: bool = False
    """Whether the ledger that will be used holds all that has been read."""
    caught_up_with: list[bytes] | None = None
    """The paths of the sources, unless their first backlog is still being read."""


class Handover(msgspec.Struct):
    """The program may have been upgraded meanwhile, so give any new field a default."""

    listen: str
    listener: int
    new: Settings
    old: Settings
    inputs: Inputs
    hops: Hops
    reloads: dict[str, int]
    old_profile: Profile
    old_receivers: list[Addressee]
    counts_in_doubt: bool = False
    ledger_copied: bool = False
    """Whether the new state folder was given a copy of the old ledger."""
    failure: str | None = None
    """Why the new configuration could not start. If there is one, the old configuration is to run."""

    @property
    def settings(self) -> Settings:
        return self.old if self.failure else self.new

    @property
    def descriptors(self) -> list[int]:
        return [self.listener, *(log.descriptor for log in self.inputs.logs)]

    def counted_reloads(self) -> Counter[str]:
        """Return the counts by result, with this reload."""
        counts = Counter(self.reloads)
        counts["rejected" if self.failure else "applied"] += 1
        return counts

    def close(self) -> None:
        """Call it once the agent has started. Its parts hold duplicates of the descriptors."""
        for descriptor in self.descriptors:
            os.close(descriptor)


def command() -> list[str]:
    return [sys.executable, *sys.orig_argv[1:]]


def is_trial() -> bool:
    return os.environ.get(VARIABLE) == TRIAL


def receive() -> Handover | None:
    """Return what the program before `exec` left, if this start is a reload."""
    if not (descriptor := os.environ.pop(VARIABLE, None)):
        return None
    with os.fdopen(int(descriptor), "rb") as file:
        handover = msgspec.msgpack.decode(file.read(), type=Handover)
    for each in handover.descriptors:
        os.set_inheritable(each, False)
    return handover


def execute(handover: Handover) -> NoReturn:
    """Run this process's command line again, with the same process id and standard input."""
    signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
    # An unfinished line may hold a prompt, so it stays off the disk where the system allows.
    in_memory = hasattr(os, "memfd_create")
    with os.fdopen(os.memfd_create("handover"), "w+b") if in_memory else tempfile.TemporaryFile() as file:
        file.write(msgspec.msgpack.encode(handover))
        file.seek(0)
        for descriptor in (file.fileno(), *handover.descriptors):
            os.set_inheritable(descriptor, True)
        for stream in filter(None, (sys.stdout, sys.stderr)):
            with suppress(OSError):
                stream.flush()
        os.execve(sys.executable, command(), os.environ | {VARIABLE: str(file.fileno())})
