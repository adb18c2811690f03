"""Pieces of terminal output. Users' text goes in as Text, so it is never read as markup."""

import io

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.text import Text

from inferslo.units import printable

STYLES = {"met": "green", "missed": "bold red", "no_data": "yellow", "page": "bold red", "ticket": "yellow"}


def plain(words: str, style: str = "") -> Text:
    return Text(printable(words), style)


def indented(text: Text) -> RenderableType:
    return Padding(text, (0, 0, 0, 2), expand=False)


def as_text(result: RenderableType, width: int) -> str:
    """Render without colour, and without the spaces that pad lines to a table's width."""
    output = io.StringIO()
    Console(file=output, width=width, color_system=None, highlight=False).print(result)
    return "".join(f"{line.rstrip()}\n" for line in output.getvalue().splitlines())
