"""`inferslo run`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from inferslo import __version__
from inferslo.cli import options
from inferslo.cli.output import start_logging

log = logging.getLogger(__name__)


def run(
    logs: options.Logs = None,
    config_file: options.ConfigFile = None,
    fields: options.Fields = None,
    listen: options.Listen = None,
    state: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where the ledger is kept.  [default: $XDG_STATE_HOME/inferslo]"),
    ] = None,
    alertmanager: options.Alertmanagers = None,
) -> None:
    """Follow logs, keep the budgets, serve /metrics and raise alerts."""
    from inferslo.agent.serve import opened
    from inferslo.agent.warnings import warnings
    from inferslo.cli.logs import check_sources, logs_or_pipe
    from inferslo.config.load import load, with_flags

    config = load(config_file)
    config = with_flags(
        config,
        logs=logs_or_pipe(logs, config),
        fields=fields or (),
        listen=listen,
        state=state,
        alertmanager=alertmanager or (),
    )
    check_sources(config)
    start_logging()
    with opened(config) as server:
        config = server.agent.engine.config
        log.info(
            "inferslo %s is at %s, with its state in %s", __version__, config.agent_url, config.state_folder
        )
        log.info("reading %s", ", ".join([*(source.path for source in config.sources), "POST /v1/requests"]))
        for warning in warnings(config):
            log.warning("%s", warning)
        server.run()
    log.info("stopped")
