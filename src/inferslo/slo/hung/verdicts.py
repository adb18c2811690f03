"""The verdicts of the watches, and the alerts that they add up to."""

from dataclasses import dataclass, field, replace

from msgspec import Struct

from inferslo.slo.alerts import AlertKey, Condition

HUNG = AlertKey("hung", "page")
"""One alert, whoever saw the hang: an agent watches one replica."""


class Standstill(Struct):
    signs: tuple[float, ...]
    seconds: float | None
    """For how long it has shown these signs with work to do. None while it is idle."""


@dataclass(slots=True)
class Memory:
    """What a watch carries over a restart of the agent."""

    worked: bool = False
    """Whether the server has ever answered, or the probe ever passed."""
    hung: str | None = None
    failing: str | None = None
    stalled: dict[str, Standstill] = field(default_factory=dict)


def merged(memories: dict[str, Memory], earlier: dict[str, Memory]) -> dict[str, Memory]:
    """Take the earlier verdict on whatever has worked before, and has not been seen to work since."""
    lost = {name: was for name, was in earlier.items() if was.worked and name in memories}
    return memories | {
        name: replace(
            was, hung=memories[name].hung or was.hung, failing=memories[name].failing or was.failing
        )
        for name, was in lost.items()
        if not memories[name].worked
    }


def conditions(servers: dict[str, Memory], probes: dict[str, Memory]) -> list[Condition]:
    """Return one page for a hang, and a ticket for each failing probe that the page does not cover."""
    witnesses = {"server": servers, "probe": probes}
    hung = {noun: {n: m.hung for n, m in named.items() if m.hung} for noun, named in witnesses.items()}
    findings = [f"{noun} {name} {text}" for noun, named in hung.items() for name, text in named.items()]
    details = {f"{noun}s": ", ".join(named) for noun, named in hung.items() if named}
    found = [Condition(HUNG, "; ".join(findings), details)] if findings else []
    for name, memory in probes.items():
        if memory.failing and not memory.hung:
            key = AlertKey("probe_failing", "ticket", group=(("probe", name),))
            found.append(Condition(key, f"probe {name} {memory.failing}"))
    return found
