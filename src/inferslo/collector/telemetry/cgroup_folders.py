"""Finds the folders in which the kernel describes a control group."""

import re
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from inferslo.collector.telemetry.stalls import text_of

_V1 = ("memory", "cpu", "cpuacct")
_UNIFIED = ""


class Folders(Struct, frozen=True):
    path: str
    """The group's name, for people."""
    v1: dict[str, Path]
    """By controller. A machine may keep some controllers in v1 and the rest in v2."""
    v2: Path | None


def folders_of(process: str, proc: Path) -> Folders | None:
    """Return those of a process id, or of `self`. None means that they cannot be seen from here."""
    paths: dict[str, str] = {}
    for line in text_of(proc / process / "cgroup").splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        paths |= dict.fromkeys(controllers.split(","), path)
    found: dict[str, Path] = {}
    # Another container's group is not under our mount, but may be reached through that container's.
    for owner, root in (("self", Path("/")), (process, proc / process / "root")):
        for controller, mounted, mount_point in _mounts(proc / owner / "mountinfo"):
            if controller in paths and controller not in found:
                group = Path(paths[controller])
                if group.is_relative_to(mounted) and ".." not in (below := group.relative_to(mounted)).parts:
                    folder = root / mount_point.lstrip("/") / below
                    if _is_folder(folder):
                        found[controller] = folder
    unified = found.pop(_UNIFIED, None)
    name = paths.get("memory") or paths.get(_UNIFIED, "")
    return Folders(name, found, unified) if found or unified else None


def folders_at(folder: Path) -> Folders | None:
    """Return those of a v2 group's folder, or of a v1 group's folder under any one controller."""
    if text_of(folder / "memory.current") or text_of(folder / "cgroup.controllers"):
        return Folders(str(folder), {}, folder)
    for mount in (folder, *folder.parents):
        if set(mount.name.split(",")) & set(_V1):
            beside = {name: mount.with_name(name) / folder.relative_to(mount) for name in _V1}
            if found := {name: path for name, path in beside.items() if _is_folder(path)}:
                return Folders(str(folder), found, None)
    return None


def _mounts(mountinfo: Path) -> Iterator[tuple[str, str, str]]:
    """Yield each controller with the group that is mounted, and where."""
    for line in text_of(mountinfo).splitlines():
        if " - cgroup" in line:
            mount, _, filesystem = line.partition(" - ")
            mounted, mount_point = map(_unescaped, mount.split()[3:5])
            kind, *_, options = filesystem.split()
            controllers = [_UNIFIED] if kind == "cgroup2" else set(options.split(",")) & set(_V1)
            yield from ((controller, mounted, mount_point) for controller in controllers)


def _unescaped(text: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda escape: chr(int(escape[1], 8)), text)


def _is_folder(path: Path) -> bool:
    try:
        return path.is_dir()
    except OSError:
        return False
