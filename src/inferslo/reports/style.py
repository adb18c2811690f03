"""Pieces of terminal output. Users' text goes in as Text, so it is never read as markup."""

from rich.console import RenderableType
from rich.padding import Padding
from rich.text import Text

from inferslo.units import printable

STYLES = {"met": "green", "missed": "bold red", "no_data": "yellow", "page": "bold red", "ticket": "yellow"}


def plain(words: str, style: str = "") -> Text:
    return Text(printable(words), style)


def indented(text: Text) -> RenderableType:
    return Padding(text, (0, 0, 0, 2), expand=False)
