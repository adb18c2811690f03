"""`inferslo check`."""

from inferslo.cli import options
from inferslo.cli.output import show, tell


def check(config_file: options.ConfigFile = None) -> None:
    """Validate the configuration, show what it means, and warn of alerts that cannot fire."""
    from inferslo.agent.warnings import warnings
    from inferslo.cli.logs import check_sources
    from inferslo.config.load import load
    from inferslo.reports.policies import render_policies
    from inferslo.units import format_count, printable

    config = load(config_file)
    check_sources(config)
    show(render_policies(config.objectives))
    found = list(warnings(config))
    for warning in found:
        tell("warning", warning)
    name = printable(str(config_file or "The default configuration"))
    print(f"{name} is valid" + (f", with {format_count(len(found), 'warning')}." if found else "."))
