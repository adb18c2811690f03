"""`inferslo inspect`."""

from enum import StrEnum
from typing import Annotated

import typer

from inferslo.cli import options
from inferslo.cli.output import progress, show, show_bytes
from inferslo.errors import UsageError


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"
    YAML = "yaml"


OutputFormat = Annotated[
    Format, typer.Option("--format", case_sensitive=False, help="yaml prints only the configuration.")
]


def inspect(
    logs: options.Logs = None,
    config_file: options.ConfigFile = None,
    fields: options.Fields = None,
    where: options.Where = None,
    timezone: options.TimeZone = None,
    output: OutputFormat = Format.TEXT,
) -> None:
    """Show how a log is read, what it lacks, and a configuration to start from."""
    from inferslo.cli.inspect_text import render_inspection
    from inferslo.cli.sources import check_sources, logs_or_pipe
    from inferslo.collector.files import find_logs
    from inferslo.config.load import load, with_flags
    from inferslo.offline.inspection.results import summarise
    from inferslo.offline.inspection.starter import starter
    from inferslo.offline.inspection.survey import Survey
    from inferslo.reports.model import to_json

    config = load(config_file)
    config = with_flags(
        config, logs=logs_or_pipe(logs, config), fields=fields or (), where=where or (), timezone=timezone
    )
    if not config.sources:
        raise UsageError("there is nothing to inspect; name a log, as in: inferslo inspect requests.log")
    check_sources(config)
    files = find_logs(config.sources)
    with progress(sum(file.size_bytes for file in files)) as advance:
        surveys = [Survey(file, config, advance) for file in files]
    results, configuration = list(map(summarise, surveys)), starter(surveys, config.service)
    if output is Format.JSON:
        show_bytes(to_json({"logs": results, "configuration": configuration}))
        return
    if output is Format.TEXT:
        for result in results:
            show(render_inspection(result))
        print("To start from (--format yaml prints only this):\n", flush=True)
    # Not through the console, which would fold a long path and so break the file.
    show_bytes(configuration.encode())
