"""What is found and recommended now, for a terminal."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rich.console import Group, RenderableType
from rich.text import Text

from inferslo.advice.advice import Advice
from inferslo.reports import wording
from inferslo.reports.style import indented, plain


def render_advice(
    active: Sequence[Advice], findings: Sequence[Mapping[str, Any]], overrides: Sequence[Mapping[str, Any]]
) -> RenderableType:
    parts: list[RenderableType] = []
    for finding in findings:
        parts.append(Text.assemble(("Cause", "bold"), plain(f" {finding['cause']}: {finding['summary']}")))
        if finding["examples"]:
            parts.append(indented(plain(f"For example: {', '.join(finding['examples'])}", "dim")))
    for advice in active:
        parts += [*advice_lines(advice), indented(plain(f"Until: {advice.exit_condition}", "dim"))]
    for override in overrides:
        subject = override["action"] or "every action"
        parts.append(
            plain(f"Override: {override['kind']} {subject} until {wording.moment(override['until'])} UTC")
        )
    return Group(*parts) if parts else Text("No advice: nothing is burning.")


def advice_lines(advice: Advice) -> Iterator[RenderableType]:
    yield Text.assemble(("Advice", "bold cyan"), " ", plain(advice.offer))
    yield indented(plain(advice.reason, "dim"))
