"""An inspection for a terminal. Names go in as Text, so that none is read as markup."""

from collections.abc import Iterable, Iterator, Sequence

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from inferslo.offline.inspection.results import Inspection
from inferslo.reports.wording import HIDDEN_NAMES
from inferslo.units import format_count, format_share, printable

_MAX_KEYS = 40


def render_inspection(log: Inspection) -> RenderableType:
    counts = (
        f"{format_count(log.requests, 'request')}, {format_count(log.ignored_lines, 'line')} ignored, "
        f"{log.rejected_lines:,} rejected"
    )
    return Group(
        *_section(f"{log.path}: {counts}", _overview(log)),
        *_section(
            "Fields",
            (
                (name, format_share(found.requests / log.requests, 0), ", ".join(found.origins))
                for name, found in log.fields.items()
            ),
        ),
        *_section("Missing", log.missing.items()),
        *_section("Blind spots", _blind_spots(log)),
        *_section("Objectives", _objectives(log)),
        *_section(
            "Rejected",
            (
                (
                    each.reason,
                    f"{format_count(each.lines, 'line')}, from line {each.first_line}: {each.message}",
                )
                for each in log.rejections
            ),
        ),
        *_section(
            "Notices",
            ((each.kind, f"{each.message} ({format_count(each.count, 'time')})") for each in log.notices),
        ),
        *_section(f"About {log.format}", (("-", note) for note in log.notes)),
    )


def _blind_spots(log: Inspection) -> Iterator[tuple[str, str]]:
    for spot in log.blind_spots:
        some = f" ({format_count(spot.requests, 'request')})" if spot.requests < log.requests else ""
        yield HIDDEN_NAMES[spot.hides], f"{spot.reason}{some}; {spot.fix}"


def _objectives(log: Inspection) -> Iterator[tuple[str, str]]:
    for each in log.objectives:
        verdict = f"judges {each.judged:,} of {log.requests:,}" if each.measurable else "unmeasurable"
        yield each.name, "; ".join([verdict, *each.problems])


def _overview(log: Inspection) -> Iterator[tuple[str, str]]:
    is_empty = not (log.requests or log.ignored_lines or log.rejected_lines)
    yield "format", log.format or ("unknown, since the log is empty" if is_empty else "not recognised")
    if log.other_formats:
        yield "also", ", ".join(log.other_formats)
    yield "wrapper", log.wrapper or "none"
    yield "encoding", log.encoding or "unknown"
    if log.first_request_at:
        yield "period", f"{log.first_request_at} to {log.last_request_at}"
    if log.outcomes:
        yield "outcomes", ", ".join(f"{count:,} {word}" for word, count in log.outcomes.items())
    if keys := log.unused_keys:
        shown = ", ".join(keys[:_MAX_KEYS]) + ", …" * (len(keys) > _MAX_KEYS)
        yield "unused keys", f"{shown} (to use one: --field OURS=THEIRS)"


def _section(title: str, rows: Iterable[Sequence[str]]) -> Iterator[RenderableType]:
    table = Table.grid(padding=(0, 2))
    for row in rows:
        table.add_row(*(Text(printable(cell), overflow="fold") for cell in row))
    if table.row_count:
        yield from (Text(printable(title), "bold"), Padding(table, (0, 0, 0, 2), expand=False), Text())
