"""`inferslo dashboards`."""

from pathlib import Path
from typing import Annotated

import typer

from inferslo.errors import UsageError
from inferslo.units import printable


def dashboards(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write them into.")
    ] = Path("dashboards"),
) -> None:
    """Write the Grafana dashboards. They suit any configuration, and import without edits."""
    from inferslo.exporters.dashboards import files

    try:
        output.mkdir(parents=True, exist_ok=True)
        for name, text in files().items():
            (output / name).write_text(text, encoding="utf-8")
            print(printable(str(output / name)))
    except OSError as error:
        cause = "it is a file, not a folder" if isinstance(error, FileExistsError) else error.strerror
        raise UsageError(
            f"cannot write to {error.filename or output} ({cause}); choose another folder with --output"
        ) from None
