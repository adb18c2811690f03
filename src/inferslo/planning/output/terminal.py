"""A plan for a terminal, with its chart drawn in characters."""

from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType
from rich.text import Text

from inferslo.planning.output.outline import sections
from inferslo.planning.placement.result import Plan
from inferslo.reports.content.blocks import Block, Note
from inferslo.reports.content.chart import Chart
from inferslo.reports.style import plain, render_block, spaced

_COLUMNS, _ROWS, _MARGIN = 61, 13, 7
_MAX_ROWS = 40
_SIGNS = {"Hosted API": ("a", "cyan"), "GPU": ("G", "green"), "CPU": ("c", "magenta")}


def render(plan: Plan) -> RenderableType:
    answer, *rest = sections(plan)
    parts = [Group(*_blocks(answer.blocks))]
    parts += [Group(plain(title, "bold underline"), *_blocks(blocks)) for title, blocks in rest]
    return spaced(parts)


def _blocks(blocks: Sequence[Block]) -> Iterator[RenderableType]:
    for index, block in enumerate(blocks):
        if index and not isinstance(block, Note):
            yield Text()
        yield Group(*_drawn(block)) if isinstance(block, Chart) else render_block(block, _MAX_ROWS)


def _drawn(chart: Chart) -> Iterator[Text]:
    def column(x: float) -> int:
        return round(chart.x.place(x) * (_COLUMNS - 1))

    def row(y: float) -> int:
        return round((1 - chart.y.place(y)) * (_ROWS - 1))

    cells = {(down, column(mark.at)): (":", "dim") for mark in chart.marks for down in range(_ROWS)}
    for line in reversed(chart.lines):
        cells |= {(row(y), column(x)): _SIGNS[line.name] for x, y in line.points if y}
    levels = {row(tick.at): tick.label for tick in chart.y.ticks}
    legend = [Text(f"  {_SIGNS[line.name][0]} {line.name}", _SIGNS[line.name][1]) for line in chart.lines]
    yield Text.assemble(f"{chart.title}:", *legend)
    for down in range(_ROWS):
        signs = (cells.get((down, across), " ") for across in range(_COLUMNS))
        yield Text.assemble((f"{levels.get(down, ''):>{_MARGIN - 1}} |", "dim"), *signs, no_wrap=True)
    ticks = {column(tick.at) for tick in chart.x.ticks}
    yield Text(" " * _MARGIN + "+" + "".join("+" if at in ticks else "-" for at in range(_COLUMNS)), "dim")
    labels = ""
    for tick in chart.x.ticks:
        labels = labels.ljust(_MARGIN + 1 + column(tick.at) - len(tick.label) // 2) + tick.label
    yield Text(labels, "dim")
    for mark in chart.marks:
        at = _MARGIN + 1 + column(mark.at)
        yield Text(f"{mark.label} ^".rjust(at + 1) if at > _COLUMNS / 2 else f"{'^':>{at + 1}} {mark.label}")
