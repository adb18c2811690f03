"""Reads a YAML file. Values keep their line numbers, and stay text until the schema converts them."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

import yaml
from msgspec import Struct

from inferslo.config.encoding import detect_encoding
from inferslo.errors import UsageError

Location = Sequence[str | int]

_MAX_BYTES = 2**20
_MAX_VALUES = 100_000
_TAG = "tag:yaml.org,2002:"


class _TextLoader(yaml.SafeLoader):
    """Leaves scalars as text for the schema: plain YAML reads `off` as false and `22:30` as 1350."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]
    yaml_constructors: ClassVar[dict[Any, Any]] = {
        None: yaml.SafeLoader.construct_undefined,
        **{_TAG + kind: yaml.SafeLoader.yaml_constructors[_TAG + kind] for kind in ("null", "seq", "map")},
        **{_TAG + kind: yaml.SafeLoader.construct_yaml_str for kind in ("str", "bool", "int", "float")},
    }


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
        # No-break spaces come with text pasted from a web page.
        text = raw.decode(detect_encoding(raw), "replace").replace("\N{NO-BREAK SPACE}", " ")
        try:
            loader = _TextLoader(text)
            root = loader.get_single_node()
            for mapping in _mappings(path, root):
                _check_keys(path, mapping)
            data = None if root is None else loader.construct_document(root)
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


def _mappings(path: Path, root: yaml.Node | None) -> Iterator[yaml.MappingNode]:
    """Walk the file with its aliases expanded, since ten lines of them can stand for a billion values."""
    nodes = [root]
    for node in nodes:
        if len(nodes) > _MAX_VALUES:
            raise UsageError(f"{path}:1: the file has over {_MAX_VALUES:,} values; use fewer *aliases")
        if isinstance(node, yaml.MappingNode):
            yield node
            nodes += (part for pair in node.value for part in pair)
        elif isinstance(node, yaml.SequenceNode):
            nodes += node.value


def _check_keys(path: Path, mapping: yaml.MappingNode) -> None:
    """Refuse two slips that YAML accepts in silence: a repeated key, and `{budget: $2,000}`."""
    lines: dict[str, int] = {}
    value_end = None
    for key, value in mapping.value:
        if not isinstance(key, yaml.ScalarNode):
            continue
        name, line = key.value, key.start_mark.line + 1
        if name[:1].isdigit() and value.value == "" and key.start_mark.index - 1 == value_end:
            raise UsageError(
                f"{path}:{line}: a comma ends a value inside {{ }}; put quotes around one that holds "
                'a comma, as in "$2,000"'
            )
        if name in lines:
            raise UsageError(f"{path}:{line}: {name} is already set on line {lines[name]}; keep one of them")
        lines[name], value_end = line, value.end_mark.index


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
