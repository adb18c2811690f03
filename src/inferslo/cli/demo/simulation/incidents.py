"""What can go wrong, and what each fault does to a server."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from inferslo.records import Labels

_LOADING_SHARE = 0.1
_WARMING_STEPS = 20


@dataclass(frozen=True, slots=True)
class Incident:
    """A fault from `start` until `end`. By cause, `strength` is:

    - queueing: how many times as many requests arrive.
    - long_prompts: how many times longer a `share` of the prompts are.
    - slow_decode, cpu_throttled: how many times longer a decode step takes. gpu_throttled: prefill too.
    - cold_start: the same, at first. The server restarts, loads for a tenth of the time, then warms up.
    - memory_pressure: how many times smaller the KV cache is.
    - provider_errors, gpu_fault, unknown: the share of requests that fail, from 0 to 1.
    - hung: unused. The server makes no progress at all.
    """

    cause: str
    start: float
    end: float
    strength: float = 3.0
    scope: Labels = ()
    """The traffic (queueing, long_prompts) or else the servers, by model and provider, that it strikes."""
    share: float = 0.25

    def strikes(self, labels: Mapping[str, str]) -> bool:
        return all(labels.get(name) == value for name, value in self.scope)

    def edges(self) -> list[float]:
        """Return the moments at which its effect changes."""
        steps = _WARMING_STEPS if self.cause == "cold_start" else 1
        return [self.start + (self.end - self.start) * step / steps for step in range(steps)] + [self.end]


@dataclass(slots=True)
class Health:
    """How well a server can work just now."""

    decode_factor: float = 1.0
    prefill_factor: float = 1.0
    cache_factor: float = 1.0
    refused_share: float = 0.0
    failed_share: float = 0.0
    loading: bool = False
    hung: bool = False
    cold: bool = False
    faults: dict[str, Incident] = field(default_factory=dict)


def health(incidents: Iterable[Incident], now: float) -> Health:
    state = Health()
    for incident in incidents:
        if incident.start <= now < incident.end:
            _apply_incident(state, incident, (now - incident.start) / (incident.end - incident.start))
    return state


def _apply_incident(state: Health, incident: Incident, progress: float) -> None:
    state.faults[incident.cause] = incident
    match incident.cause:
        case "queueing" | "long_prompts":
            pass
        case "slow_decode" | "cpu_throttled":
            state.decode_factor *= incident.strength
        case "gpu_throttled":
            state.decode_factor *= incident.strength
            state.prefill_factor *= incident.strength
        case "cold_start":
            state.loading, state.cold = progress < _LOADING_SHARE - 1e-6, True
            slowness = 1 + (incident.strength - 1) * (1 - progress) ** 2
            state.decode_factor *= slowness
            state.prefill_factor *= slowness
        case "memory_pressure":
            state.cache_factor /= incident.strength
        case "provider_errors":
            state.refused_share = incident.strength
        case "gpu_fault" | "unknown":
            state.failed_share = incident.strength
        case "hung":
            state.hung = True
        case _:
            raise ValueError(f"{incident.cause!r} cannot be simulated; see Incident for the causes that can")
