"""YAML read so that every value keeps its line, and stays the text that was written."""

import codecs
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import yaml
from msgspec import Struct

from inferslo.errors import UsageError

Location = Sequence[str | int]

_MAX_BYTES = 2**20
_MAX_VALUES = 100_000
_TAG = "tag:yaml.org,2002:"


class _TooLargeError(Exception):
    def __init__(self, line: int) -> None:
        self.line = line


class _TextLoader(yaml.SafeLoader):
    """Leaves scalars as text for the schema: plain YAML reads `off` as false and `22:30` as 1350."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]
    yaml_constructors: ClassVar[dict[Any, Any]] = {
        None: yaml.SafeLoader.construct_undefined,
        **{_TAG + kind: yaml.SafeLoader.yaml_constructors[_TAG + kind] for kind in ("null", "seq", "map")},
        **{_TAG + kind: yaml.SafeLoader.construct_yaml_str for kind in ("str", "bool", "int", "float")},
    }

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._values = 0
        self._sizes: dict[yaml.Node, int] = {}

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        """Count an alias as all that it stands for: ten lines of them can spell a billion values."""
        event, before = self.peek_event(), self._values  # type: ignore[no-untyped-call]
        node = super().compose_node(parent, index)
        if isinstance(event, yaml.AliasEvent):
            self._values += self._sizes.get(node, _MAX_VALUES)  # Without a size, it is inside itself.
        else:
            self._values += 1 + len(getattr(event, "value", "")) // 100
            self._sizes[node] = self._values - before
        if self._values > _MAX_VALUES:
            raise _TooLargeError(event.start_mark.line + 1)
        return node


_TextLoader.add_implicit_resolver(_TAG + "null", re.compile("^(?:~|null|)$"), ["~", "n", ""])
_TextLoader.add_implicit_resolver(_TAG + "merge", re.compile("^<<$"), ["<"])


class Document(Struct, frozen=True):
    path: Path
    data: object
    root: yaml.Node | None

    @classmethod
    def read(cls, path: Path, raw: bytes | None = None) -> "Document":
        """`raw` is the file's content, if that has been read already."""
        try:
            if raw is None:
                with path.open("rb") as file:
                    raw = file.read(_MAX_BYTES + 1)
        except OSError as error:
            raise UsageError(f"{path}: {error.strerror}; check the path given to --config") from None
        if len(raw) > _MAX_BYTES:
            raise UsageError(f"{path}:1: a configuration may have 1 MiB; check the path given to --config")
        text = _text(raw)
        try:
            loader = _TextLoader(text)
            root = loader.get_single_node()
            if root is not None:
                _check_keys(path, root, set())
            data = None if root is None else loader.construct_document(root)
        except _TooLargeError as error:
            raise UsageError(
                f"{path}:{error.line}: the file has over {_MAX_VALUES:,} values by here, counting all that "
                "each *alias stands for; use fewer aliases inside one another"
            ) from None
        except yaml.MarkedYAMLError as error:
            raise UsageError(_syntax_message(path, text, error)) from None
        except (yaml.YAMLError, RecursionError, ValueError, OverflowError):
            raise UsageError(
                f"{path}:1: this is not a YAML text file; check the path given to --config"
            ) from None
        return cls(path, {} if data is None else data, root)

    def fault(self, location: Location, message: str) -> tuple[int, str]:
        """Return the line of the deepest part of `location` in the file, and the message placed there."""
        node, line, found = self.root, 0, ""
        for step in location:
            if isinstance(node, yaml.SequenceNode) and isinstance(step, int) and step < len(node.value):
                node = node.value[step]
                line = node.start_mark.line
            elif isinstance(node, yaml.MappingNode) and any(key.value == step for key, _ in node.value):
                key, node = [pair for pair in node.value if pair[0].value == step][-1]
                line = key.start_mark.line
            else:
                continue
            found += f"[{step}]" if isinstance(step, int) else f".{step}"
        return line + 1, f"{self.path}:{line + 1}: {found.lstrip('.') or 'the file'}: {message}"


def _text(raw: bytes) -> str:
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = raw.decode("utf-16", "replace")
    else:
        try:
            text = raw.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = raw.decode("cp1252", "replace")
    # No-break spaces come with text pasted from a web page.
    return text.replace("\N{NO-BREAK SPACE}", " ")


def _check_keys(path: Path, node: yaml.Node, visited: set[int]) -> None:
    if isinstance(node, yaml.ScalarNode) or id(node) in visited:
        return
    visited.add(id(node))
    lines: dict[str, int] = {}
    value_end = None
    for child in node.value:
        if isinstance(node, yaml.MappingNode):
            key, child = child
            name, line = str(key.value), key.start_mark.line + 1
            if name[:1].isdigit() and child.value == "" and key.start_mark.index - 1 == value_end:
                raise UsageError(
                    f"{path}:{line}: a comma ends a value inside {{ }}; put quotes around one that holds "
                    'a comma, as in "$2,000"'
                )
            if name in lines:
                raise UsageError(
                    f"{path}:{line}: {name} is already set on line {lines[name]}; keep one of them"
                )
            lines[name], value_end = line, child.end_mark.index
        _check_keys(path, child, visited)


def _syntax_message(path: Path, text: str, error: yaml.MarkedYAMLError) -> str:
    # The line itself is not shown, since it may hold a secret.
    mark = error.problem_mark or error.context_mark
    line = mark.line if mark else 0
    fix = "check the indentation, and put quotes around a value that starts with * or holds : or #"
    if "\t" in "".join(text.split("\n")[line : line + 1]):
        fix = "use spaces instead of tabs"
    elif error.context_mark and re.search("flow|quoted", error.context or ""):
        line, fix = error.context_mark.line, "close the bracket or quote that opens on this line"
    elif "single document" in (error.context or ""):
        fix = "keep the configuration in one document, without a second ---"
    return f"{path}:{line + 1}: not valid YAML ({error.problem}); {fix}"
