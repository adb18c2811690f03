"""The blocks that a page is made of. Their text is raw: each output format escapes it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from inferslo.reports.content.chart import Chart
from inferslo.units import format_count

Tone = Literal["", "good", "warn", "bad", "quiet"]


class Note(NamedTuple):
    text: str
    tone: Tone = ""


class Figure(NamedTuple):
    label: str
    value: str
    note: str = ""
    tone: Tone = ""

    @property
    def aside(self) -> str:
        """The note, punctuated to follow the value in running text."""
        return f"; {self.note}" if "(" in self.note else self.note and f" ({self.note})"


class Figures(NamedTuple):
    figures: Sequence[Figure]


class Cell(NamedTuple):
    text: str
    note: str = ""
    tone: Tone = ""
    warning: str = ""
    """Follows the text, and stands out from it."""


@dataclass(frozen=True, slots=True)
class Table:
    title: str
    names: Sequence[str]
    """The headings of the columns of text, which come first."""
    numbers: Sequence[str]
    rows: Sequence[Sequence[Cell | str | None]]
    """The most telling first, since a format may cut them short. None is unknown."""
    noun: str = "row"

    def known(self) -> tuple[list[str], list[str], list[list[Cell]]]:
        """Return the names, numbers and rows, without the columns in which nothing is known."""
        headings = [*self.names, *self.numbers]
        kept = [n for n in range(len(headings)) if any(row[n] is not None for row in self.rows)]
        split = sum(n < len(self.names) for n in kept)
        shown = [headings[n] for n in kept]
        return shown[:split], shown[split:], [[_cell(row[n]) for n in kept] for row in self.rows]

    def first(self, rows: int) -> "Table":
        return replace(self, rows=self.rows[:rows])

    def beyond(self, rows: int) -> str:
        """Return a note on the rows that are cut off, or nothing if they all fit."""
        hidden = len(self.rows) - rows
        return f"and {format_count(hidden, f'more {self.noun}')}; the JSON has them all" if hidden > 0 else ""


class Link(NamedTuple):
    text: str
    url: str


@dataclass(frozen=True, slots=True)
class Card:
    """A verdict on one thing. Its headline says in words what its tone shows."""

    title: str
    headline: str
    tone: Tone = ""
    notes: Sequence[Note] = ()
    facts: Sequence[tuple[str, str]] = ()
    left: float | None = None
    """The share of a budget that is left, to draw as a bar."""
    table: Table | None = None
    links: Sequence[Link] = ()


Block = Note | Figures | Table | Card | Chart


class Section(NamedTuple):
    title: str
    blocks: Sequence[Block]


def _cell(value: Cell | str | None) -> Cell:
    if value is None:
        return Cell("-", tone="quiet")
    return value if isinstance(value, Cell) else Cell(value)
