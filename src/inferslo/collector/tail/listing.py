"""Finds the files that sources name, and the neighbours that rotation may have moved their lines to."""

import glob
import os
import stat
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path

from msgspec import Struct

from inferslo.collector.tail.names import lineage
from inferslo.config.sources import Source

Key = tuple[int, int]
"""Device and inode."""


class Role(IntEnum):
    NEIGHBOUR = 1
    """Read only if it proves to hold a log that we were reading."""
    GENERATION = 2
    """Named like a rotated log. Read unless it was there before the source was first started."""
    MATCHED = 3


@dataclass(slots=True)
class Entry:
    folder: str
    name: str
    source: Source
    role: Role
    home: str
    """The name under which it was probably written."""
    live: bool
    """Whether it is named like a log that is being written, as opposed to a rotated one or a copy."""
    status: os.stat_result

    @property
    def path(self) -> Path:
        return Path(self.folder, self.name)


class LastSeen(Struct, frozen=True):
    """Where a log was last seen."""

    source: str
    folder: str
    home: str
    inode: int


def unreadable(path: Path | str, error: OSError) -> str:
    fix = "; give the agent's user permission to read it" if isinstance(error, PermissionError) else ""
    return f"cannot read {path}: {error.strerror or error}{fix}"


@lru_cache(maxsize=16384)
def _role(name: str, pattern: str) -> Role | None:
    if name.startswith(".") and not pattern.startswith("."):
        return None
    if fnmatchcase(name, pattern):
        return Role.MATCHED
    if any(fnmatchcase(origin, pattern) for origin in lineage(name).rotated_from):
        return Role.GENERATION
    return Role.NEIGHBOUR if any(fnmatchcase(origin, pattern) for origin in lineage(name).resembles) else None


class Listing:
    """One scan of the file system. Each file appears once, however many names lead to it."""

    def __init__(self, sources: Sequence[Source], trails: Iterable[LastSeen], literal: set[str]) -> None:
        """`literal` holds the paths that have named a real file, and so are never globs. It is added to."""
        self.entries: dict[Key, Entry] = {}
        self.problems: dict[str, str] = {}
        self.effort = 0.0
        """Roughly how many system calls it took."""
        self._folders: dict[str, dict[str, os.DirEntry[str]]] = {}
        self._homes: defaultdict[str, set[str]] = defaultdict(set)
        inodes: defaultdict[tuple[str, str], set[int]] = defaultdict(set)
        for trail in trails:
            self._homes[trail.folder].add(trail.home)
            inodes[trail.source, trail.folder].add(trail.inode)
        for source in sources:
            if os.path.lexists(source.path):
                literal.add(source.path)
            self._expand(source, source.path in literal)
        by_path = {source.path: source for source in sources}
        listed = {(entry.folder, entry.name) for entry in self.entries.values()}
        for (path, folder), wanted in inodes.items():
            if path in by_path:
                for name, child in self._children(by_path[path], folder).items():
                    if (folder, name) not in listed and self._may_be_followed_log(folder, child, wanted):
                        self._add(by_path[path], folder, name, Role.NEIGHBOUR)

    def _may_be_followed_log(self, folder: str, child: os.DirEntry[str], inodes: set[int]) -> bool:
        return child.inode() in inodes or not self._homes[folder].isdisjoint(lineage(child.name).resembles)

    def _expand(self, source: Source, literal: bool) -> None:
        parent, _, pattern = source.path.rpartition("/")
        parent = parent or ("/" if source.path.startswith("/") else ".")
        if literal or not glob.has_magic(source.path):
            self._watch(source, os.path.realpath(parent), glob.escape(pattern), pattern)
            return
        if pattern == "**":
            parent, pattern = f"{parent}/**", "*"
        # Path.glob would not follow links to folders, and would enter hidden ones.
        folders = [parent] if Path(parent).is_dir() else glob.glob(f"{parent}/", recursive=True)  # noqa: PTH207
        for folder in sorted(set(map(os.path.realpath, folders))):
            self._watch(source, folder, pattern, None)

    def _watch(self, source: Source, folder: str, pattern: str, exact: str | None) -> None:
        children = self._children(source, folder)
        if exact is not None:
            # Tried by name, because a folder may allow that and refuse to be listed.
            self._add_match(source, folder, exact, exact=True)
        for name in children:
            role = None if name == exact else _role(name, pattern)
            if role is Role.MATCHED:
                self._add_match(source, folder, name, exact=False)
            elif role:
                self._add(source, folder, name, role)

    def _add_match(self, source: Source, folder: str, name: str, *, exact: bool) -> None:
        child = self._folders[folder].get(name)
        if child and child.is_symlink() and not (target := Path(os.path.realpath(child))).is_symlink():
            # Rotation happens beside the target, as with the links in Kubernetes' /var/log/containers.
            if exact or not target.is_dir():
                self._watch(source, str(target.parent), glob.escape(target.name), target.name)
        else:
            self._add(source, folder, name, Role.MATCHED, exact=exact)

    def _children(self, source: Source, folder: str) -> dict[str, os.DirEntry[str]]:
        if folder not in self._folders:
            self._folders[folder] = {}
            try:
                with os.scandir(folder) as children:
                    self._folders[folder] = {child.name: child for child in children}
            except FileNotFoundError:
                pass
            except OSError as error:
                self.problems[source.path] = unreadable(folder, error)
            self.effort += 10
        self.effort += len(self._folders[folder]) / 10
        return self._folders[folder]

    def _add(self, source: Source, folder: str, name: str, role: Role, *, exact: bool = False) -> None:
        self.effort += 1
        path = f"{folder}/{name}"
        try:
            status = os.stat(path)  # noqa: PTH116 (building a Path costs more than the call)
        except OSError as error:
            if role is Role.MATCHED and not isinstance(error, FileNotFoundError):
                self.problems[source.path] = unreadable(path, error)
            return
        if stat.S_ISREG(status.st_mode):
            known = [origin for origin in lineage(name).resembles if self._in_use(folder, origin)]
            home = name if exact else lineage(name).home(known) or name
            live = exact or (role is Role.MATCHED and home == name and not known)
            rival = self.entries.get(key := (status.st_dev, status.st_ino))
            if not rival or (role, live) > (rival.role, rival.live):
                self.entries[key] = Entry(folder, name, source, role, home, live, status)
        elif stat.S_ISDIR(status.st_mode):
            if exact:
                self.problems[source.path] = (
                    f"{path} is a directory; name the files in it, as in {path}/*.log"
                )
        elif role is Role.MATCHED:
            self.problems[source.path] = (
                f"{path} is a pipe or device, not a file; send it to standard input and use - as the path"
            )

    def _in_use(self, folder: str, name: str) -> bool:
        child = self._folders[folder].get(name)
        return name in self._homes[folder] or (child is not None and not child.is_dir(follow_symlinks=False))
