"""`inferslo report`."""

import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from inferslo.cli import options
from inferslo.cli.output import check_writable, tell
from inferslo.cli.report_result import Format, checked, write
from inferslo.errors import UsageError

if TYPE_CHECKING:
    from inferslo.config.schema import Config
    from inferslo.offline.gpu_history import GpuHistory
    from inferslo.reports.model import Report
    from inferslo.reports.time_arguments import TimeArguments

_TOKEN = "INFERSLO_PROMETHEUS_TOKEN"

_LEDGERS = ("ledger.*", "services/*/ledger.*")


def report(
    logs: options.Logs = None,
    config_file: options.ConfigFile = None,
    fields: options.Fields = None,
    where: options.Where = None,
    timezone: options.TimeZone = None,
    state: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Report on an agent's state instead.")
    ] = None,
    prometheus: Annotated[
        str | None, typer.Option(metavar="URL", help="Report on the fleet that this server scrapes instead.")
    ] = None,
    selector: Annotated[
        str, typer.Option(metavar="MATCHERS", help='With --prometheus, only these agents: namespace="prod".')
    ] = "",
    tenant: Annotated[
        str | None, options.flag("NAME", "Send it as X-Scope-OrgID, as Mimir needs.", "--prometheus-tenant")
    ] = None,
    token_file: Annotated[
        Path | None,
        options.flag("FILE", f"Holds a bearer token.  [default: ${_TOKEN}]", "--prometheus-token-file"),
    ] = None,
    gpu_csv: options.GpuCsv = None,
    period: Annotated[
        str | None,
        typer.Option(
            metavar="WHEN", help="Judge this period: 2026-11, 2026-Q4, 2026-W48, last-month, yesterday, 7d."
        ),
    ] = None,
    start: Annotated[
        str | None, typer.Option("--from", metavar="TIME", help="Judge from this time or day on.")
    ] = None,
    end: Annotated[
        str | None,
        typer.Option("--to", metavar="TIME", help="Up to this time, or through this day.  [default: now]"),
    ] = None,
    at: Annotated[
        str | None,
        typer.Option(
            metavar="TIME", help="Where the windows end.  [default: the last request; for an agent, now]"
        ),
    ] = None,
    shape: Annotated[
        Format | None,
        typer.Option(
            "--format", case_sensitive=False, help="How to write it.  [default: by --output's name, or text]"
        ),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write it to this file.")
    ] = None,
    check: Annotated[
        bool,
        typer.Option(
            "--check", help="Exit 1 on a missed objective or exceeded spend budget, 3 if it cannot tell."
        ),
    ] = False,
    allow_no_data: Annotated[
        bool, typer.Option("--allow-no-data", help="With --check, pass a time without data.")
    ] = False,
) -> None:
    """Say whether the objectives were met, from logs, an agent's state or a fleet's Prometheus."""
    from inferslo.agent import default_state
    from inferslo.cli.logs import read_gpu_csv
    from inferslo.cli.sources import logs_or_pipe
    from inferslo.config.load import load, with_flags
    from inferslo.reports.time_arguments import TimeArguments

    if sum(map(bool, (logs, state, prometheus))) > 1:
        raise UsageError("logs, --state and --prometheus are different things to report on; give one of them")
    if selector and not prometheus:
        raise UsageError("--selector chooses among a fleet's agents; add --prometheus URL")
    if (tenant or token_file) and not prometheus:
        raise UsageError(
            "--prometheus-tenant and --prometheus-token-file need a server; add --prometheus URL"
        )
    if allow_no_data and not check:
        raise UsageError("--allow-no-data changes what --check does; add --check")
    config = load(config_file)
    # A script's standard input is often a pipe, which must not win over what was asked for.
    logs = logs if state or prometheus or config.state or gpu_csv else list(logs_or_pipe(logs, config))
    config = with_flags(
        config, logs=logs or (), fields=fields or (), where=where or (), timezone=timezone, state=state
    )
    if where and (state or prometheus or not config.sources):
        raise UsageError("--where chooses among the lines of a log; name the log, or remove it")
    output = None if output == Path("-") else output
    if output:
        inputs = (config_file, *(config.state_folder / name for name in _LEDGERS), *(gpu_csv or ()))
        check_writable(output, [*inputs, *(source.path for source in config.sources)])
    asked = TimeArguments(period, start, end, at, dashes="--")
    gpus = read_gpu_csv(gpu_csv, config)
    if prometheus:
        from inferslo.fleet.report import NOTICE, fleet_report
        from inferslo.fleet.report.client import Prometheus

        configured = config_file is not None
        result = fleet_report(
            Prometheus(prometheus, tenant, _token(token_file)),
            config,
            time.time(),
            asked,
            configured=configured,
            selector=selector,
        )
        tell("notice", NOTICE)
    elif (config.sources or gpus) and not state:
        result = _from_logs(config, asked, gpus)
    elif folder := default_state.find(config):
        result = _from_state(folder, config, asked, configured=config_file is not None)
    else:
        raise UsageError("there is nothing to report on; name a log, or give --state an agent's state folder")
    if gpus:
        gpus.add_to(result)
    write(result, shape, output, telemetry_only=bool(gpus) and not (config.sources or state or prometheus))
    if check and (code := checked(result, allow_no_data=allow_no_data)):
        raise typer.Exit(code)


def _token(file: Path | None) -> str | None:
    from inferslo.config.access import from_environment
    from inferslo.config.secrets import Secret

    secrets = [Secret(file=str(file))] if file else from_environment(_TOKEN)
    return secrets[0].reveal() if secrets else None


def _from_logs(config: "Config", asked: "TimeArguments", gpus: "GpuHistory | None") -> "Report":
    from inferslo.cli.logs import read_logs
    from inferslo.units import rfc3339

    with read_logs(config, asked) as offline:
        result = offline.report(telemetry=gpus.samples() if gpus else ())
    if result.period and not result.requests and offline.first_at and offline.last_at:
        logged = f"{rfc3339(int(offline.first_at))} to {rfc3339(int(offline.last_at))}"
        tell("notice", f"no request lies in {result.period.name}; those that were read run from {logged}")
    return result


def _from_state(folder: Path, config: "Config", asked: "TimeArguments", *, configured: bool) -> "Report":
    """Use the agent's own objectives, unless a configuration was given."""
    from inferslo.ledger import database, families
    from inferslo.ledger.profile import Profile, read_profile
    from inferslo.ledger.store import Ledger
    from inferslo.reports.build import asked_report

    with database.readable(folder) as db:
        ledger = Ledger(db)
        profile = read_profile(ledger) or Profile.of(config)
        if configured:
            profile = replace(Profile.of(config), counted_since=profile.counted_since)
        elif config.timezone:
            profile = replace(profile, timezone=config.timezone)
        for objective in profile.objectives:
            if objective.definition not in profile.counted_since and not ledger.series.find(
                families.verdicts(objective)
            ):
                tell(
                    "notice",
                    f"the agent never counted {objective.name} as defined here; report on the logs instead",
                )
        return asked_report(ledger, profile, time.time(), asked)
