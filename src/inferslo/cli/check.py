"""`inferslo check`."""

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from inferslo.cli import options
from inferslo.cli.output import show, tell
from inferslo.errors import UsageError
from inferslo.units import format_count, printable

if TYPE_CHECKING:
    from inferslo.exporters.announcement import Announcer

Notify = Annotated[
    bool,
    typer.Option("--notify", help="Send a test to every notifier and Alertmanager. It may page someone."),
]


def check(
    config_file: options.ConfigFile = None, notify: Notify = False, alertmanager: options.Alertmanagers = None
) -> None:
    """Validate the configuration, show what it means, and warn of alerts that cannot fire."""
    from inferslo.agent.warnings import warnings
    from inferslo.cli.sources import check_sources
    from inferslo.config.load import load, with_flags
    from inferslo.exporters.announcement import Announcer
    from inferslo.exporters.traces.destination import find_destination
    from inferslo.reports.policies import render_policies

    config = with_flags(load(config_file), alertmanager=alertmanager or ())
    check_sources(config)
    find_destination(config.traces, os.environ)
    if notify and not (config.notifiers or config.alerting.alertmanager):
        raise UsageError(
            "--notify: there is no one to notify; give --alertmanager URL, or configure notifiers or "
            "alerting.alertmanager"
        )
    announcer = Announcer(config, config.default_instance)
    found = list(warnings(config))
    found += [f"{problem} (the agent will not start without it)" for problem in _unusable_secrets(announcer)]
    show(render_policies(config.objectives, config.spend_budgets))
    for warning in found:
        tell("warning", warning)
    name = printable(str(config_file or "The default configuration"))
    print(f"{name} is valid" + (f", with {format_count(len(found), 'warning')}." if found else "."))
    if notify and not _tests_arrive(announcer):
        raise typer.Exit(1)


def _unusable_secrets(announcer: "Announcer") -> Iterator[str]:
    """Warn of secrets that cannot be read.

    No error, as a configuration is often checked on another machine.
    """
    from inferslo.exporters.notifiers.registry import receivers

    for receiver in receivers(announcer):
        try:
            receiver.addressee()
        except UsageError as error:
            yield f"{receiver.title}: {error}"


def _tests_arrive(announcer: "Announcer") -> bool:
    from inferslo.exporters.notifiers.trial import send_tests

    arrived = True
    for name, result in send_tests(announcer):
        verdict = f"FAILED: {result.problem}" if result.problem else "test delivered"
        print(printable(f"{name}: {verdict}"), flush=True)
        arrived &= result.problem is None
    return arrived
