"""The arguments that several commands take."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


def flag(metavar: str, text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, **more)


Logs = Annotated[
    list[str] | None,
    typer.Argument(metavar="[LOG]...", help="Files, globs, or - for standard input.", show_default=False),
]
ConfigFile = Annotated[
    Path | None, typer.Option("--config", "-c", metavar="FILE", help="The configuration file.")
]
Fields = Annotated[
    list[str] | None,
    typer.Option(
        "--field", metavar="OURS=THEIRS", help="Map a field, as in latency_s=elapsed. May be repeated."
    ),
]
Where = Annotated[
    list[str] | None,
    typer.Option(
        "--where",
        metavar="KEY=VALUE",
        help="Count only lines with this value, or with KEY!=VALUE without it. May be repeated.",
    ),
]
TimeZone = Annotated[
    str | None,
    typer.Option(
        metavar="ZONE", help="For log times without one, and the calendar: Europe/Berlin.  [default: UTC]"
    ),
]
Listen = Annotated[
    str | None, typer.Option(metavar="HOST:PORT", help="Where to serve.  [default: 127.0.0.1:9821]")
]
Alertmanagers = Annotated[
    list[str] | None,
    typer.Option("--alertmanager", metavar="URL", help="Send alerts here. Repeat it for each instance."),
]
OutputFormat = Annotated[
    Format, typer.Option("--format", case_sensitive=False, help="How to print the result.")
]
GpuCsv = Annotated[
    list[Path] | None,
    typer.Option(
        metavar="FILE", help="Saved `nvidia-smi --query-gpu=… --format=csv` output. May be repeated."
    ),
]
