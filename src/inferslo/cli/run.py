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
        from inferslo.agent import handover
        from inferslo.agent.default_state import record_owner
        from inferslo.agent.main import opened
        from inferslo.agent.reloading import Reloader, fall_back, log_rejection
        from inferslo.agent.warnings import warnings
        from inferslo.cli.sources import check_sources, logs_or_pipe
        from inferslo.config.load import load, with_flags
        from inferslo.config.schema import Config

        def read(content: bytes | None) -> Config:
            config = load(config_file, content)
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

        if handover.is_trial():
            return
        start_logging()
        received, server = handover.receive(), None
        signal.pthread_sigmask(signal.SIG_UNBLOCK, handover.SIGNALS)
        try:
            reloader = Reloader(config_file, read, received)
            with opened(reloader.config(), received=received) as server:
                config = server.agent.engine.config
                record_owner(config)
                if received and received.failure:
                    log_rejection(received.failure)
                url, sources = config.agent_url, [source.path for source in config.sources]
                log.info("inferslo %s is at %s, with its state in %s", __version__, url, config.state_folder)
                log.info("reading %s", ", ".join([*sources, "POST /v1/requests"]))
                for warning in warnings(config):
                    log.warning("%s", warning)
                next_run = server.run(reloader, early)
        except Exception as error:
            if not received or received.failure or (server and server.started):
                raise
            fall_back(received, error)
            next_run = None if signal.SIGTERM in early else received
        if next_run and not (server and server.stopping):
            log.info("reloading %s", config_file)
            handover.execute(next_run)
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
