"""A report in GitHub's Markdown."""

import re
from collections.abc import Iterable, Iterator

from inferslo.reports.content import outline
from inferslo.reports.content.blocks import Block, Card, Cell, Figures, Note, Section, Table
from inferslo.reports.content.chart import Chart
from inferslo.reports.model import Report
from inferslo.units import printable

_MAX_ROWS = 25

_WORD = re.compile(r"`[^`]*`(?!\S)|\S+")
# GitHub finds mentions, issue numbers, addresses, emoji and formulas after it has undone any backslashes.
# Only a code span stops it.
_GITHUB_MARKUP = re.compile(
    r"[\\`*\[\]<>|@#&~]|://|www\.|:\S+:|gh-\d|\$(?!\d)|(?<![^\W_])_|_(?![^\W_])", re.IGNORECASE
)
_LIST_MARKER = re.compile(r"^(\d*)([-+=.)])(?=[\s=-]|$)")


def render_markdown(report: Report) -> str:
    return markdown_page(report.service, outline.subtitle(report), outline.sections(report))


def markdown_page(title: str, subtitle: str, sections: Iterable[Section]) -> str:
    parts = [f"# {_escaped(title)}", _escaped(subtitle)]
    for section in sections:
        parts.append(f"## {_escaped(section.title)}")
        parts += [part for block in section.blocks for part in _block(block)]
    return "\n\n".join(filter(None, parts)) + "\n"


def _block(block: Block) -> Iterator[str]:
    match block:
        case Note():
            yield _escaped(block.text)
        case Figures():
            yield "\n".join(
                f"- {_escaped(one.label)}: {_bold(one.value)}{_words(one.aside)}" for one in block.figures
            )
        case Chart():
            # Markdown cannot hold a picture, so a chart gives way to its description.
            yield _escaped(f"{block.title}: {block.description}")
        case Table():
            yield from _table(block)
        case Card():
            yield f"{_bold(block.title)} {_escaped(block.headline)}"
            lines = [*(note.text for note in block.notes), *(": ".join(fact) for fact in block.facts)]
            yield "\n".join(f"- {_escaped(line)}" for line in lines)
            yield from _table(block.table) if block.table else ()


def _table(table: Table) -> Iterator[str]:
    names, numbers, rows = table.first(_MAX_ROWS).known()
    lines = [
        [_cell(Cell(heading)) for heading in (*names, *numbers)],
        ["---"] * len(names) + ["--:"] * len(numbers),
        *(list(map(_cell, row)) for row in rows),
    ]
    yield _bold(table.title)
    yield "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
    yield table.beyond(_MAX_ROWS)


def _cell(cell: Cell) -> str:
    text = _bold(cell.text) if cell.tone == "bad" else _words(cell.text)
    text = "; ".join(filter(None, (text, _bold(cell.warning))))
    return (f"{text} ({_words(cell.note)})" if cell.note else text).replace("|", r"\|")


def _bold(text: str) -> str:
    return f"**{words}**" if (words := _words(text).strip()) else ""


def _escaped(text: str) -> str:
    """Escape text so that Markdown shows it literally, even at the start of a line."""
    return _LIST_MARKER.sub(r"\1\\\2", _words(text).strip())


def _words(text: str) -> str:
    return _WORD.sub(
        lambda word: _code(word[0]) if _GITHUB_MARKUP.search(word[0]) else word[0], printable(text)
    )


def _code(text: str) -> str:
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if len(fence) > 1 else f"`{text}`"
