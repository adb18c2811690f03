"""Gives each service a state folder of its own when none is named.

The first has the default folder itself, and the others have folders under its `services`.
"""

import logging
import os
import re
import sqlite3
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import count, product
from pathlib import Path

import msgspec

from inferslo.collector.tail.checkpoint import DamagedCheckpointError, decode
from inferslo.config.base import split_address
from inferslo.config.schema import Config
from inferslo.config.sources import STDIN
from inferslo.errors import UsageError
from inferslo.ledger import database
from inferslo.ledger.profile import read_profile
from inferslo.ledger.store import Ledger
from inferslo.units import printable

_OWNER_FILE = "service.json"
_OTHERS = "services"
_UNNAMED = Config.model_fields["service"].default

log = logging.getLogger(__name__)


class Owner(msgspec.Struct, frozen=True):
    """A service is known by its name. Without one it is known by its logs, or else by its other input."""

    service: str
    logs: tuple[str, ...]
    other_input: str | None = None
    """None if it is not known."""

    @classmethod
    def of(cls, config: Config) -> "Owner":
        paths = [source.path for source in config.sources]
        way = "standard input, on" if STDIN in paths else "pushes to"
        port = split_address(config.listen)[1]
        return cls(config.service, _storable([path for path in paths if path != STDIN]), f"{way} port {port}")

    def is_same(self, other: "Owner") -> bool:
        if self.service != _UNNAMED or other.service != _UNNAMED:
            return self.service == other.service
        if self.logs or other.logs:
            return any(_same_log(ours, theirs) for ours, theirs in product(self.logs, other.logs))
        return self.other_input in (None, other.other_input)

    def __str__(self) -> str:
        if self.service != _UNNAMED:
            return printable(self.service)
        return printable(f"an unnamed service reading {(*self.logs, self.other_input or 'no log')[0]}")


def with_own_state(config: Config) -> Config:
    """Return the configuration with the folder that its agent is to write to."""
    return config if config.state else config.model_copy(update={"state": str(_take(config))})


def _take(config: Config) -> Path:
    owners, ours = _owners(), Owner.of(config)
    if found := _owned(owners, ours):
        return found
    name = re.sub(r"[^\w-]+", "-", config.service, flags=re.ASCII)[:40]
    others = (config.state_folder / _OTHERS / (f"{name}-{n}" if n > 1 else name) for n in count(1))
    folder = config.state_folder
    while folder.absolute() in owners or not _reserve(folder, ours):
        folder = next(others)
    if owners:
        log.warning(
            "no state was found for %s, so it starts with no history. If it is one of these under a new name "
            "or with a new log, give that folder with --state: %s",
            ours,
            "; ".join(f"{path} ({owner})" for path, owner in owners.items()),
        )
    return folder


def record_owner(config: Config) -> None:
    """Keep a default folder with the agent that holds it, as its name or its logs change."""
    folder, ours = config.state_folder, Owner.of(config)
    if _owners().get(folder.absolute(), ours) != ours:
        with suppress(OSError):  # The ledger tells nearly as much.
            (folder / _OWNER_FILE).write_bytes(msgspec.json.encode(ours))


def find(config: Config) -> Path | None:
    """Return the state that a command is to read, if there is any. Raise UsageError if several could be."""
    if config.state:
        return config.state_folder
    owners = _owners()
    if config.service != _UNNAMED:
        return _owned(owners, Owner.of(config))
    if len(owners) > 1:
        choices = "".join(f"\n--state {printable(str(path))} ({owner})" for path, owner in owners.items())
        raise UsageError(f"several services keep their state on this machine; choose one:{choices}")
    return next(iter(owners), None)


def _owned(owners: dict[Path, Owner | None], ours: Owner) -> Path | None:
    """A ledger that does not say whose it is goes to anyone, to be refused or salvaged."""
    known = (folder for folder, owner in owners.items() if owner and owner.is_same(ours))
    return next(known, None) or next((folder for folder, owner in owners.items() if owner is None), None)


def _owners() -> dict[Path, Owner | None]:
    default = Config().state_folder.absolute()
    found: dict[Path, Owner | None] = {}
    with suppress(OSError):
        for folder in (default, *sorted(default.glob(f"{_OTHERS}/*"))):
            if (owner := _read_owner_file(folder)) or (folder / database.FILE_NAME).exists():
                found[folder] = owner or _last_writer(folder)
    return found


def _read_owner_file(folder: Path) -> Owner | None:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode((folder / _OWNER_FILE).read_bytes(), type=Owner)
    return None


def _last_writer(folder: Path) -> Owner | None:
    unreadable = (UsageError, sqlite3.Error, msgspec.DecodeError, DamagedCheckpointError)
    with suppress(*unreadable), database.readable(folder) as db:
        ledger = Ledger(db)
        if profile := read_profile(ledger):
            read = decode(ledger.kv.get("positions"))
            sources = read.started or [position.source for position in read.positions]
            return Owner(profile.service, _storable(list(map(os.fsdecode, sources))))
    return None


def _reserve(folder: Path, ours: Owner) -> bool:
    """Return False if another service has just taken it. `State` reports one that cannot be written."""
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            with (folder / _OWNER_FILE).open("xb") as file:
                file.write(msgspec.json.encode(ours))
        except FileExistsError:
            return False
    return True


def _storable(paths: list[str]) -> tuple[str, ...]:
    """A file's name need not be UTF-8, and JSON must be."""
    return tuple(os.fsencode(path).decode(errors="replace") for path in paths)


def _same_log(one: str, other: str) -> bool:
    """Either may be a glob, or lead through a link."""
    one, other = os.path.realpath(one), os.path.realpath(other)
    return one == other or fnmatchcase(one, other) or fnmatchcase(other, one)
