"""What `inferslo report` does with a report: writes it in a format, and turns it into an exit code."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING

from inferslo.cli.output import save, show, show_bytes, tell

if TYPE_CHECKING:
    from rich.console import RenderableType

    from inferslo.reports.model import Report

_MISSED, _NO_DATA = 1, 3
_MAX_GROUPS = 5


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"
    HTML = "html"
    MARKDOWN = "markdown"
    CSV = "csv"


_SUFFIXES = {f".{one}": one for one in Format} | {".htm": Format.HTML, ".md": Format.MARKDOWN}


def write(result: "Report", shape: Format | None, output: Path | None, *, telemetry_only: bool) -> None:
    shape = shape or _SUFFIXES.get(output.suffix.lower() if output else "", Format.TEXT)
    if shape is Format.TEXT:
        from inferslo.reports.style import as_text

        parts = _for_terminal(result, telemetry_only=telemetry_only)
        if output is None:
            for part in parts:
                show(part)
            return
        content = "".join(as_text(part, width=200) for part in parts).encode(errors="replace")
    else:
        content = _document(result, shape)
    if output is None:
        show_bytes(content)
    else:
        save(output, content)


def _for_terminal(result: "Report", *, telemetry_only: bool) -> "list[RenderableType]":
    from inferslo.reports.terminal import render_report, render_telemetry

    return list(render_telemetry(result)) if telemetry_only else [render_report(result)]


def _document(result: "Report", shape: Format) -> bytes:
    if shape is Format.HTML:
        from inferslo.reports.html import render_html

        text = render_html(result)
    elif shape is Format.MARKDOWN:
        from inferslo.reports.markdown import render_markdown

        text = render_markdown(result)
    elif shape is Format.CSV:
        from inferslo.reports.spreadsheet import render_csv

        text = render_csv(result)
    else:
        from inferslo.reports.model import to_json

        return to_json(result)
    return text.encode(errors="replace")


def checked(result: "Report", *, allow_no_data: bool) -> int:
    """Print what fails `--check`, and return the exit code. No traffic is not success."""
    from inferslo.reports.content import uncounted
    from inferslo.reports.wording import group_name

    failed = [f"{one.name} is missed" for one in result.objectives if one.missed]
    failed += [
        f"{budget.name} is over its limit"
        for budget in result.spend
        if any(one.state == "exceeded" for one in (budget, *budget.groups))
    ]
    unknown = [f"{one.name} judged no request" for one in result.objectives if one.state == "no_data"]
    unknown += [f"{one.name} counted no request" for one in result.spend if one.state == "no_data"]
    unmeasurable = []
    for one in result.objectives:
        parts = [(one.name, one)] if one.state == "unmeasurable" else []
        groups = ((f"{one.name} ({group_name(group.group)})", group) for group in one.groups)
        blind = [(name, part) for name, part in parts or groups if part.state == "unmeasurable"]
        unmeasurable += [f"{name} is unmeasurable ({part.reason})" for name, part in blind[:_MAX_GROUPS]]
    if result.completeness and (since := result.completeness.retained_from):
        unknown += [
            f"{one.name} lacks what came before {since}, which Prometheus does not hold "
            "(choose a shorter --period)"
            for one in result.objectives
            if (one.window_start or since) < since
        ]
    if not (result.objectives or result.spend):
        unknown.append("there is no objective to judge")
    for outage in uncounted.warnings(result):
        tell("notice", f"{outage} So --check says nothing about it.")
    for fault in (*failed, *unmeasurable):
        tell("check", fault)
    for fault in unknown:
        if allow_no_data:
            tell("notice", f"{fault}, so --check says nothing about it")
        else:
            tell("check", f"{fault}; to pass without data, add --allow-no-data")
    # An unmeasurable objective had traffic, any of which may have been bad.
    undecided = unmeasurable or (unknown and not allow_no_data)
    return _MISSED if failed else _NO_DATA if undecided else 0
