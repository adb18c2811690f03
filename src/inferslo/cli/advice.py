"""`inferslo advice`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from inferslo.cli import options
from inferslo.cli.options import flag
from inferslo.cli.output import show, show_bytes
from inferslo.errors import UsageError

_ALL = "all"


def advice(
    agent: Annotated[str, typer.Option(metavar="URL", help="The running agent.")] = "http://127.0.0.1:9821",
    force: Annotated[str | None, flag("ACTION", "Recommend this, whatever the agent finds.")] = None,
    veto: Annotated[str | None, flag("ACTION", "Rule this out; `all` rules out every action.")] = None,
    release: Annotated[str | None, flag("ACTION", "End a force or a veto of this, or of `all`.")] = None,
    duration: Annotated[str, typer.Option("--for", metavar="DURATION", help="How long it holds.")] = "1h",
    scope: Annotated[
        list[str] | None, typer.Option(metavar="LABEL=VALUE", help="Force it for these requests only.")
    ] = None,
    parameters: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="NAME=VALUE", help="A forced action's parameter: max_output_tokens=128."
        ),
    ] = None,
    token_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Holds the agent's token.  [default: $INFERSLO_TOKEN]")
    ] = None,
    ca_file: Annotated[
        Path | None,
        typer.Option(metavar="FILE", envvar="INFERSLO_CA_FILE", help="The authority of its certificate."),
    ] = None,
    output: options.OutputFormat = options.Format.TEXT,
) -> None:
    """Show a running agent's advice, or force or veto it for a time."""
    from inferslo.advice.advice import Advice
    from inferslo.cli import advice_client
    from inferslo.reports.advice import render_advice
    from inferslo.reports.model import to_json

    if sum(map(bool, (force, veto, release))) > 1:
        raise UsageError("--force, --veto and --release are different orders; give one at a time")
    if (scope or parameters) and not force:
        raise UsageError("--scope and --set describe a forced action; add --force ACTION")
    ask = partial(advice_client.ask, agent, token_file, ca_file)
    action = {} if _ALL in (veto, release) else {"action": force or veto or release}
    if force:
        values = {name: _value(name, text) for name, text in _pairs("--set", parameters).items()}
        order = {**action, "duration": duration, "scope": _pairs("--scope", scope), "parameters": values}
        reply = ask("/force", order)
    elif veto:
        reply = ask("/veto", {**action, "duration": duration})
    else:
        reply = ask("/release", action) if release else ask("", None)
    if output is options.Format.JSON:
        show_bytes(to_json(reply))
    else:
        show(
            render_advice(
                [Advice.from_json(one) for one in reply["advice"]], reply["diagnosis"], reply["overrides"]
            )
        )


def _pairs(name: str, arguments: list[str] | None) -> dict[str, str]:
    for argument in arguments or ():
        if "=" not in argument:
            raise UsageError(f"{name} {argument}: write NAME=VALUE")
    return dict(argument.split("=", 1) for argument in arguments or ())


def _value(name: str, text: str) -> object:
    if name == "priorities":
        return text.split(",")
    return int(text) if name.startswith(("max_", "min_")) and text.isdecimal() else text
