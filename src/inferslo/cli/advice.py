"""`inferslo advice`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from inferslo.cli import options
from inferslo.cli.output import show, show_bytes
from inferslo.errors import UsageError

if TYPE_CHECKING:
    from ssl import SSLContext

_ALL = "all"


def _action(help_text: str) -> Any:
    return typer.Option(metavar="ACTION", help=help_text)


def advice(
    agent: Annotated[str, typer.Option(metavar="URL", help="The running agent.")] = "http://127.0.0.1:9821",
    force: Annotated[str | None, _action("Recommend this, whatever the agent finds.")] = None,
    veto: Annotated[str | None, _action("Rule this out; `all` rules out every action.")] = None,
    release: Annotated[str | None, _action("End a force or a veto of this, or of `all`.")] = None,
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
    from inferslo.reports.advice import render_advice
    from inferslo.reports.model import to_json

    if sum(map(bool, (force, veto, release))) > 1:
        raise UsageError("--force, --veto and --release are different orders; give one at a time")
    if (scope or parameters) and not force:
        raise UsageError("--scope and --set describe a forced action; add --force ACTION")
    ask = partial(_ask, agent, token_file, ca_file)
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


def _pairs(flag: str, arguments: list[str] | None) -> dict[str, str]:
    for argument in arguments or ():
        if "=" not in argument:
            raise UsageError(f"{flag} {argument}: write NAME=VALUE")
    return dict(argument.split("=", 1) for argument in arguments or ())


def _value(name: str, text: str) -> object:
    if name == "priorities":
        return text.split(",")
    return int(text) if name.startswith(("max_", "min_")) and text.isdecimal() else text


def _ask(
    agent: str, token_file: Path | None, ca_file: Path | None, path: str, order: object
) -> dict[str, Any]:
    import httpx

    headers, trust = _authorization(token_file, reading=order is None), _trust(ca_file)
    try:
        url, method = f"{agent.rstrip('/')}/v1/advice{path}", "GET" if order is None else "POST"
        response = httpx.request(method, url, json=order, headers=headers, verify=trust or True, timeout=10)
        reply = response.json()
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            fix = "use a name that it lists, and give a private authority with --ca-file"
            raise UsageError(f"the agent's certificate is not trusted; {fix}") from None
        fix = "give its URL with --agent, with https:// if it has TLS"
        raise UsageError(f"no agent answered ({type(error).__name__}); {fix}") from None
    if response.status_code == 401:
        problem = "does not take this token" if headers else "needs a token"
        raise UsageError(f"the agent {problem}; give its own in INFERSLO_TOKEN, or with --token-file")
    if response.status_code in (400, 403, 503) and isinstance(reply, dict) and "detail" in reply:
        raise UsageError(str(reply["detail"]))
    if not isinstance(reply, dict) or "advice" not in reply:
        raise UsageError(f"that is not an agent (it answered {response.status_code}); check --agent")
    return reply


def _authorization(file: Path | None, *, reading: bool) -> dict[str, str]:
    from inferslo.config.access import READ_TOKEN_VARIABLE, TOKEN_VARIABLE, from_environment
    from inferslo.config.secrets import Secret

    secrets = [Secret(file=str(file))] if file else []
    secrets += [
        *(from_environment(READ_TOKEN_VARIABLE) if reading else ()),
        *from_environment(TOKEN_VARIABLE),
    ]
    return {"Authorization": f"Bearer {secrets[0].reveal()}"} if secrets else {}


def _trust(file: Path | None) -> "SSLContext | None":
    import ssl

    try:
        return ssl.create_default_context(cafile=file) if file else None
    except OSError:
        raise UsageError(
            f"--ca-file {file}: this is no readable file of PEM certificates; check it"
        ) from None
