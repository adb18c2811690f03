"""Results go to standard output; notices, progress and the agent's log to standard error."""

import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from glob import glob
from pathlib import Path
from typing import TYPE_CHECKING

from inferslo.errors import UsageError
from inferslo.units import printable

if TYPE_CHECKING:
    from rich.console import RenderableType

_PROGRESS_FROM_BYTES = 20 * 2**20


def tell(level: str, message: str) -> None:
    print(f"{level}: {printable(message)}", file=sys.stderr)


def show(result: "RenderableType") -> None:
    from rich.console import Console

    from inferslo.reports.style import as_text

    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    if sys.stdout.isatty():
        Console(highlight=False).print(result)
    else:
        print(as_text(result, width=200), end="", flush=True)


def show_bytes(result: bytes) -> None:
    sys.stdout.buffer.write(result)
    sys.stdout.flush()


def check_writable(path: Path, inputs: Iterable[Path | str | None]) -> None:
    """Refuse, before any long work, a path that cannot be written or that an input names, even by a glob."""
    try:
        if path.is_dir():
            raise UsageError(f"--output {path}: this is a folder; name a file in it")
        if not path.parent.is_dir():
            raise UsageError(f"--output {path}: there is no folder {path.parent}; make it, or choose another")
        named = [str(one) for one in inputs if one] if path.is_file() else []
        found = (Path(each) for one in named for each in (one, *glob(one, recursive=True)))  # noqa: PTH207
        if any(each.exists() and each.samefile(path) for each in found):
            raise UsageError(f"--output {path}: this file is an input, and would be lost; choose another")
    except OSError as error:
        raise _unwritable(path, error) from None


def save(path: Path, content: bytes) -> None:
    try:
        path.write_bytes(content)
    except OSError as error:
        raise _unwritable(path, error) from None


def _unwritable(path: Path, error: OSError) -> UsageError:
    return UsageError(f"--output {path}: {error.strerror}; check the folder's permissions and free space")


@contextmanager
def progress(total_bytes: int) -> Iterator[Callable[[int], None]]:
    """Show a bar while long files are read, if someone is watching."""
    if total_bytes < _PROGRESS_FROM_BYTES or not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Reading", total=total_bytes)
        yield lambda done: bar.advance(task, done)


def start_logging() -> None:
    formatter = logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%SZ")
    formatter.converter = time.gmtime
    handler = logging.StreamHandler()
    handler.setFormatter(formatter)
    # Libraries stay at WARNING: httpx logs each URL at INFO, and a URL may be a secret.
    logging.getLogger().addHandler(handler)
    logging.getLogger("inferslo").setLevel(logging.INFO)
