"""Pieces of terminal output. Users' text goes in as Text, so it is never read as markup."""

import io
import textwrap
from collections.abc import Iterable, Iterator

from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Table as Grid
from rich.text import Text

from inferslo.reports.content.blocks import Block, Card, Cell, Figures, Note, Table
from inferslo.reports.content.chart import Chart
from inferslo.units import printable

STYLES = {"met": "green", "missed": "bold red", "no_data": "yellow", "page": "bold red", "ticket": "yellow"}

_TONES = {"": "", "good": "green", "warn": "yellow", "bad": "bold red", "quiet": "dim"}
_MAX_NAME_WIDTH = 60
_MAX_HEADING_WIDTH = 11


def plain(words: str, style: str = "") -> Text:
    return Text(printable(words), style)


def indented(text: RenderableType) -> RenderableType:
    return Padding(text, (0, 0, 0, 2), expand=False)


def spaced(parts: Iterable[RenderableType]) -> RenderableType:
    """Put an empty line between parts."""
    return Group(*[line for part in parts for line in (Text(), part)][1:])


def render_block(block: Block, most_rows: int = 10) -> RenderableType:
    match block:
        case Note():
            return plain(block.text, _TONES[block.tone])
        case Figures():
            return _figures(block)
        case Table():
            return Group(*_table(block, most_rows))
        case Card():
            return Group(*_card(block, most_rows))
        case Chart():
            return plain(f"{block.title}: {block.description}")


def as_text(result: RenderableType, width: int) -> str:
    """Render without colour, and without the spaces that pad lines to a table's width."""
    output = io.StringIO()
    Console(file=output, width=width, color_system=None, highlight=False).print(result)
    return "".join(f"{line.rstrip()}\n" for line in output.getvalue().splitlines())


def _figures(block: Figures) -> RenderableType:
    grid = Grid.grid(padding=(0, 2))
    grid.add_column(style="bold", no_wrap=True)
    grid.add_column(overflow="fold")
    for figure in block.figures:
        grid.add_row(plain(figure.label), plain(figure.value + figure.aside, _TONES[figure.tone]))
    return grid


def _card(card: Card, most_rows: int) -> Iterator[RenderableType]:
    yield Text.assemble(plain(card.title, "bold"), " ", plain(card.headline, _TONES[card.tone]))
    yield from (indented(render_block(note)) for note in card.notes)
    yield from (indented(plain(f"{label}: {text}")) for label, text in card.facts)
    if card.table:
        yield indented(render_block(card.table, most_rows))


def _table(table: Table, most_rows: int) -> Iterator[RenderableType]:
    names, numbers, rows = table.first(most_rows).known()
    grid = Grid(box=None, pad_edge=False)
    for name in names:
        grid.add_column(plain(name), overflow="fold")
    for column, name in enumerate(numbers, len(names)):
        # A figure never wraps. A long heading does, to leave room for the names.
        heading = textwrap.wrap(name, _MAX_HEADING_WIDTH)
        width = max(map(len, [*heading, *(row[column].text for row in rows)]))
        grid.add_column(plain(name), justify="right", width=width, overflow="fold")
    for row in rows:
        grid.add_row(*map(_cell, row))
    if table.title:
        yield plain(table.title, "bold")
    yield grid
    if rest := table.beyond(most_rows):
        yield Text(rest, "dim")


def _cell(cell: Cell) -> Text:
    words = [
        word if len(word) <= _MAX_NAME_WIDTH else f"{word[: _MAX_NAME_WIDTH - 21]}…{word[-20:]}"
        for word in cell.text.split(" ")
    ]
    parts = plain(" ".join(words), _TONES[cell.tone]), plain(cell.warning, _TONES["warn"])
    text = Text("; ").join(filter(None, parts))
    note = textwrap.wrap(cell.note, _MAX_NAME_WIDTH)
    return Text("\n").join([text, *(plain(line, "dim") for line in note)])
