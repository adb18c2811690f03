"""`inferslo run`."""

import logging
import signal
from collections.abc import Iterator
from contextlib import contextmanager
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
    where: options.Where = None,
    timezone: options.TimeZone = None,
    listen: options.Listen = None,
    state: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where the ledger is kept.  [default: in $XDG_STATE_HOME/inferslo]"),
    ] = None,
    alertmanager: options.Alertmanagers = None,
) -> None:
    """Follow logs, keep the budgets, serve /metrics and raise alerts."""
    with _noting_signals() as early:
        from inferslo.agent import process

        process.import_lean()
        from inferslo.agent.default_state import record_owner, with_own_state
        from inferslo.agent.reloading import Reloader
        from inferslo.agent.serve import opened
        from inferslo.agent.warnings import warnings
        from inferslo.cli.sources import check_sources, logs_or_pipe
        from inferslo.config.load import load, with_flags
        from inferslo.config.schema import Config

        def read() -> Config:
            config = load(config_file)
            config = with_flags(
                config,
                logs=logs_or_pipe(logs, config),
                fields=fields or (),
                where=where or (),
                timezone=timezone,
                listen=listen,
                state=state,
                alertmanager=alertmanager or (),
            )
            check_sources(config)
            return config

        reloader = Reloader(config_file, read)
        start_logging()
        config = with_own_state(reloader.first)
        with opened(config) as server:
            record_owner(config)
            config = server.agent.engine.config
            url, sources = config.agent_url, [source.path for source in config.sources]
            log.info("inferslo %s is at %s, with its state in %s", __version__, url, config.state_folder)
            log.info("reading %s", ", ".join([*sources, "POST /v1/requests"]))
            for warning in warnings(config):
                log.warning("%s", warning)
            server.run(reloader, early)
        log.info("stopped")


@contextmanager
def _noting_signals() -> Iterator[list[int]]:
    """Until the server takes them over, these would kill the agent with its pipe unread."""
    noted: list[int] = []
    usual = {
        number: signal.signal(number, lambda arrived, _: noted.append(arrived))
        for number in (signal.SIGHUP, signal.SIGTERM)
    }
    try:
        yield noted
    except BaseException:
        for number, handler in usual.items():
            signal.signal(number, handler)
        raise
