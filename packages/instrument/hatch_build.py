"""Takes the package's files from the repository's source. An sdist already holds them."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

SHARED = ("src/inferslo/__init__.py", "src/inferslo/py.typed", "src/inferslo/instrument", "LICENSE")


class SharedSource(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if Path(self.root, "PKG-INFO").exists():
            return
        for path in SHARED:
            build_data["force_include"][f"../../{path}"] = f"inferslo_instrument/{path.removeprefix('src/')}"
