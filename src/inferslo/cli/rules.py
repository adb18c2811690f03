"""`inferslo rules`."""

import re
from enum import StrEnum
from typing import Annotated

import typer

from inferslo.cli import options
from inferslo.cli.output import show_bytes, tell
from inferslo.errors import UsageError
from inferslo.units import MINUTE, parse_duration

_DNS_LABEL = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
_DNS_NAME = r"(?=.{1,253}$)[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*"
_WORD = r"[a-zA-Z0-9]([-a-zA-Z0-9_.]{0,61}[a-zA-Z0-9])?"


class Format(StrEnum):
    FILE = "file"
    PROMETHEUSRULE = "prometheusrule"


class AlertsFrom(StrEnum):
    RULES = "rules"
    AGENT = "agent"


def rules(
    config_file: options.ConfigFile = None,
    output: Annotated[
        Format,
        typer.Option("--format", case_sensitive=False, help="A rule file, or the operator's resource."),
    ] = Format.FILE,
    selector: Annotated[
        str, typer.Option(metavar="MATCHERS", help='Read only these agents, as in namespace="prod".')
    ] = "",
    interval: Annotated[str, typer.Option(metavar="DURATION", help="How often to evaluate.")] = "30s",
    alerts_from: Annotated[
        AlertsFrom,
        typer.Option(
            case_sensitive=False, help="Who pages. With agent, the rules alert only if one is gone."
        ),
    ] = AlertsFrom.RULES,
    name: Annotated[
        str | None, typer.Option(help="The PrometheusRule's name.  [default: inferslo-SERVICE]")
    ] = None,
    namespace: Annotated[str | None, typer.Option(help="The PrometheusRule's namespace.")] = None,
    labels: Annotated[
        list[str] | None,
        typer.Option("--label", metavar="KEY=VALUE", help="Label the PrometheusRule. May be repeated."),
    ] = None,
) -> None:
    """Print Prometheus rules that add up the replicas' budgets and alert on them."""
    from inferslo.config.load import load
    from inferslo.exporters.promql import parse_selector
    from inferslo.fleet.rules import caveats, document
    from inferslo.fleet.rules.build import rule_groups

    if output is Format.FILE and (name or namespace or labels):
        raise UsageError("--name, --namespace and --label describe a resource; add --format prometheusrule")
    config = load(config_file)
    agents_page = alerts_from is AlertsFrom.AGENT
    groups = rule_groups(config, parse_selector(selector), _interval(interval), agents_page=agents_page)
    if output is Format.FILE:
        text = document.rule_file(groups)
    else:
        name = name or re.sub(r"[^a-z0-9]+", "-", f"inferslo-{config.service.lower()}").strip("-")
        _check("--name", name, _DNS_NAME, "use lower-case letters, digits, dots and hyphens")
        if namespace:
            _check(
                "--namespace", namespace, _DNS_LABEL, "use up to 63 lower-case letters, digits and hyphens"
            )
        for label in labels or ():
            _check(
                "--label", label, f"([-a-z0-9.]+/)?{_WORD}=({_WORD})?", "write one such as release=monitoring"
            )
        text = document.prometheus_rule(
            groups, name, namespace, dict(each.split("=") for each in labels or ())
        )
    for warning in () if agents_page else caveats.warnings(config):
        tell("warning", warning)
    for notice in caveats.notices(config):
        tell("notice", notice)
    show_bytes(text.encode())


def _interval(text: str) -> int:
    try:
        seconds = parse_duration(text)
    except ValueError:
        seconds = 0
    if not 1 <= seconds <= 2 * MINUTE or seconds % 1:
        raise UsageError(f"--interval {text}: write whole seconds from 1s to 2m, such as 30s")
    return int(seconds)


def _check(flag: str, value: str, pattern: str, fix: str) -> None:
    if not re.fullmatch(pattern, value):
        raise UsageError(f"{flag} {value}: Kubernetes would refuse this; {fix}")
