"""`inferslo report`."""

import time
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from zoneinfo import ZoneInfo

import typer

from inferslo.cli import options
from inferslo.cli.output import show, show_bytes, tell
from inferslo.errors import UsageError

if TYPE_CHECKING:
    from inferslo.config.schema import Config
    from inferslo.reports.model import Report


def report(
    logs: options.Logs = None,
    config_file: options.ConfigFile = None,
    fields: options.Fields = None,
    state: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Report on an agent's state instead.")
    ] = None,
    prometheus: Annotated[
        str | None, typer.Option(metavar="URL", help="Report on the fleet that this server scrapes instead.")
    ] = None,
    selector: Annotated[
        str, typer.Option(metavar="MATCHERS", help='With --prometheus, only these agents: namespace="prod".')
    ] = "",
    gpu_csv: options.GpuCsv = None,
    at: Annotated[
        str | None,
        typer.Option(
            metavar="TIME", help="Where the windows end.  [default: the last request; for an agent, now]"
        ),
    ] = None,
    output: options.OutputFormat = options.Format.TEXT,
    check: Annotated[bool, typer.Option("--check", help="Exit 1 if an objective is missed.")] = False,
) -> None:
    """Say whether the objectives were met, from logs, an agent's state or a fleet's Prometheus."""
    from inferslo.cli.logs import logs_or_pipe, read_gpu_csv, read_logs
    from inferslo.config.load import load, with_flags
    from inferslo.reports.model import to_json
    from inferslo.reports.terminal import render_report, render_telemetry

    if sum(map(bool, (logs, state, prometheus))) > 1:
        raise UsageError("logs, --state and --prometheus are different things to report on; give one of them")
    if selector and not prometheus:
        raise UsageError("--selector chooses among a fleet's agents; add --prometheus URL")
    config = load(config_file)
    # A script's standard input is often a pipe, which must not win over what was asked for.
    logs = logs if state or prometheus or config.state or gpu_csv else list(logs_or_pipe(logs, config))
    config = with_flags(config, logs=logs or (), fields=fields or (), state=state)
    end = None if at is None else _instant(at, config.timezone)
    gpus = read_gpu_csv(gpu_csv, config)
    if prometheus:
        from inferslo.agent.fleet import NOTICE, fleet_report

        result = fleet_report(
            prometheus, config, end or time.time(), configured=config_file is not None, selector=selector
        )
        tell("notice", NOTICE)
    elif (config.sources or gpus) and not state:
        with read_logs(config, end) as offline:
            result = offline.report()
    elif state or config.state_folder.exists():
        result = _from_state(config, end or time.time(), configured=config_file is not None)
    else:
        raise UsageError("there is nothing to report on; name a log, or give --state an agent's state folder")
    if gpus:
        gpus.add_to(result)
    if output is options.Format.JSON:
        show_bytes(to_json(result))
    elif gpus and not (config.sources or state or prometheus):
        for part in render_telemetry(result):
            show(part)
    else:
        show(render_report(result))
    for objective in result.objectives if check else ():
        if objective.state == "no_data":
            tell("notice", f"{objective.name} judged no request, so --check says nothing about it")
    if check and any(objective.missed for objective in result.objectives):
        raise typer.Exit(1)


def _from_state(config: "Config", at: float, *, configured: bool) -> "Report":
    """Use the agent's own objectives, unless a configuration was given."""
    from inferslo.ledger import database, families
    from inferslo.ledger.profile import Profile, read_profile
    from inferslo.ledger.store import Ledger
    from inferslo.reports.build import ledger_report

    with database.readable(config.state_folder) as db:
        ledger = Ledger(db)
        profile = read_profile(ledger) or Profile.of(config)
        if configured:
            profile = replace(Profile.of(config), counted_since=profile.counted_since)
        for objective in profile.objectives:
            if objective.definition not in profile.counted_since and not ledger.series.find(
                families.verdicts(objective)
            ):
                tell(
                    "notice",
                    f"the agent never counted {objective.name} as defined here; report on the logs instead",
                )
        return ledger_report(ledger, profile, at)


def _instant(text: str, timezone: str | None) -> float:
    try:
        if text.replace(".", "", 1).isdigit() and len(text) > len("20260301"):
            moment = datetime.fromtimestamp(float(text), ZoneInfo("UTC"))
        else:
            moment = datetime.fromisoformat(text.upper())
        if moment.year < 1972 or moment.year > 4000:
            raise ValueError(text)
    except (ValueError, OverflowError, OSError):
        raise UsageError(f"--at {text}: this is not a time; write one such as 2026-03-01T12:00:00Z") from None
    return moment.replace(tzinfo=moment.tzinfo or ZoneInfo(timezone or "UTC")).timestamp()
