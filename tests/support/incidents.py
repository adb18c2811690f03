"""Seeded incidents on simulated services, and what diagnosis first makes of each."""

from dataclasses import dataclass, replace

import numpy as np

from inferslo.advice.diagnosis import TELEMETRY, diagnose
from inferslo.advice.evidence import RECENT_SECONDS, STEP_SECONDS, Finding
from inferslo.advice.history import History
from inferslo.advice.onset import burning_at
from inferslo.advice.sample import Sampled
from inferslo.cli.demo.simulation import Incident, ListedSizes, Server, Simulation, Sizes, Traffic
from inferslo.records import FLAGS, LABELS
from inferslo.slo.judge import judge
from inferslo.slo.objective import Limit, Objective
from inferslo.units import HOUR, MINUTE

START = 1_772_366_400.0
AVAILABILITY = Objective(name="availability", kind="availability", target=0.999)
CAUSES = (
    *("queueing", "long_prompts", "slow_decode", "memory_pressure", "gpu_fault", "gpu_throttled"),
    *("cpu_throttled", "cold_start", "provider_errors", "hung"),
)
MACHINE_CAUSES = ("gpu_fault", "gpu_throttled", "cpu_throttled", "memory_pressure")
"""A log cannot name these, OOM errors apart, so their trials have telemetry unless told otherwise."""

_DROPPED_SHARE = {
    "queue_wait_seconds": 0.4,
    "ttft_seconds": 0.3,
    "input_tokens": 0.15,
    "output_tokens": 0.15,
    "cold_start": 0.5,
    "provider": 0.2,
    "route": 0.2,
    "tenant": 0.5,
}
_LASTS_SECONDS = 8 * MINUTE


def latency_objective(seconds, target=0.95, measure="latency", **options):
    return Objective(
        name=measure, kind="latency", target=target, limits=(Limit(measure, seconds),), **options
    )


HEALTHY_OBJECTIVES = [
    AVAILABILITY,
    latency_objective(13),
    Objective(name="goodput", kind="goodput", target=0.99, limits=(Limit("ttft", 0.8), Limit("tpot", 0.055))),
]
"""For `azure_service` at 5 requests a second and 70% of capacity, which then uses most of each allowance."""


def sampled(batch, objectives):
    return Sampled.of(batch, [judge(objective, batch) for objective in objectives]).thinned()


def without(batch, fields):
    labels = {name: column for name, column in batch.labels.items() if name not in fields}
    numbers = {name: np.full(len(batch), np.nan) for name in fields if name not in LABELS + FLAGS}
    return replace(batch, labels=labels, **numbers)


def capacity(server, input_tokens, output_tokens):
    """Return the requests a second that a server can finish, given their mean sizes."""
    step = server.step_seconds / server.slots + server.step_seconds_per_request
    prefill = server.prefill_seconds + input_tokens / server.prefill_tokens_per_second
    return 1 / (prefill + output_tokens * step)


@dataclass(frozen=True)
class Trial:
    seed: int
    traffic: list[Traffic]
    servers: list[Server]
    incident: Incident
    objectives: list[Objective]
    dropped: tuple[str, ...] = ()
    telemetry: bool = False

    def findings(self, until=None):
        """Yield each look's time and findings, from a minute before the incident, whenever troubled."""
        simulation = Simulation(self.traffic, self.servers, [self.incident], seed=self.seed, start=START)
        history, now = History(self.objectives), START
        while now < (until or self.incident.end):
            early = now < self.incident.start - 2 * MINUTE
            now += MINUTE if early else STEP_SECONDS
            history.add(sampled(without(simulation.run_until(now), self.dropped), self.objectives))
            if self.telemetry:
                history.add_telemetry(sample for sample in simulation.telemetry() if sample.name in TELEMETRY)
            if not early or now % (4 * MINUTE) == 0:
                observation = history.observe(now)
                if burning_at(self.objectives, observation.recent, np.array([now]))[0]:
                    yield now, diagnose(observation)

    def first_finding(self) -> tuple[float, Finding] | None:
        """Return the seconds from the incident's start to the first finding, and that finding."""
        return next(((now - self.incident.start, found[0]) for now, found in self.findings() if found), None)


def trial(seed, *, machine_telemetry=True):
    """Draw a service, the fields that its log lacks, and an incident. The causes take turns."""
    chance, cause = np.random.default_rng([seed, 1]), CAUSES[seed % len(CAUSES)]
    server, traffic, utilisation = _service(chance)
    servers, scope = [server], ()
    if cause == "provider_errors" or chance.random() < 0.25:
        servers.append(replace(server, model="hosted", provider="acme", slots=512, local=False))
        traffic.append(
            Traffic(sum(kind.per_second for kind in traffic) * 0.7, traffic[0].sizes, model="hosted")
        )
        scope = (("model", "hosted" if cause == "provider_errors" else server.model),)
    healthy = Simulation(traffic, servers, seed=seed + 10**6).run_until(RECENT_SECONDS)
    dropped = tuple(name for name, share in _DROPPED_SHARE.items() if chance.random() < share)
    objectives = [
        AVAILABILITY,
        latency_objective(np.percentile(healthy.latency_seconds, chance.uniform(98, 99.8))),
    ]
    if "ttft_seconds" not in dropped and chance.random() < 0.4:
        objectives.append(latency_objective(2 * np.percentile(healthy.ttft_seconds, 99.5), measure="ttft"))

    own = healthy.take(np.flatnonzero(healthy.label("model").codes == 0))
    prefill_load = own.input_tokens.sum() / RECENT_SECONDS / server.prefill_tokens_per_second
    held_tokens = (own.input_tokens + own.output_tokens / 2) @ own.latency_seconds / RECENT_SECONDS
    share = chance.uniform(0.1, 0.4)
    strength = {
        "queueing": chance.uniform(1.15, 2.5) / utilisation,
        "long_prompts": np.clip(1 + chance.uniform(0.5, 1.2) / prefill_load / share, 6, 60),
        "memory_pressure": server.kv_cache_tokens / held_tokens / chance.uniform(0.4, 0.9),
        "cold_start": chance.uniform(3, 8),
        **dict.fromkeys(("gpu_fault", "provider_errors"), chance.uniform(0.15, 1)),
    }.get(cause, chance.uniform(1.8, 4))
    start = START + chance.uniform(6, 20) * MINUTE
    seconds = chance.uniform(2, 5) * MINUTE if cause == "cold_start" else _LASTS_SECONDS
    incident = Incident(cause, start, start + seconds, float(strength), scope, share)
    telemetry = machine_telemetry if cause in MACHINE_CAUSES else chance.random() < 0.5
    return Trial(seed, traffic, servers, incident, objectives, dropped, telemetry)


def _service(chance):
    """Draw a server and up to three routes that load it by 30% to 70%, at 1 to 20 requests a second."""
    while True:
        step = chance.uniform(0.008, 0.03)
        slots = int(chance.choice([4, 8, 16, 32, 64]))
        server = Server(
            provider=str(chance.choice(["", "local"])),
            slots=slots,
            queue_limit=int(chance.choice([slots, 128, 1_000])),
            step_seconds=step,
            step_seconds_per_request=step * chance.uniform(0.2, 0.8) / slots,
            prefill_tokens_per_second=chance.uniform(8_000, 40_000),
            kv_cache_tokens=slots * 40_000,
            preempts=chance.random() < 0.5,
            timeout_seconds=float(chance.choice([30, 60])),
        )
        spread = chance.uniform(0.3, 0.8)
        sizes = [
            Sizes(np.exp(chance.uniform(5, 7.5)), np.exp(chance.uniform(3.5, 5.5)), spread, spread, 512)
            for _ in range(chance.integers(1, 4))
        ]
        mix, utilisation = chance.dirichlet([3] * len(sizes)), chance.uniform(0.3, 0.7)
        means = mix @ np.array([np.mean(kind.draw(chance, 2_000), axis=1) for kind in sizes])
        rate = utilisation * capacity(server, *means)
        if 1 <= rate <= 20:
            kinds = zip(mix * rate, sizes, ("/chat", "/summarize", "/extract"), "abc", strict=False)
            traffic = [
                Traffic(r, size, route, server.model, tenant=tenant) for r, size, route, tenant in kinds
            ]
            return server, traffic, utilisation


def azure_service(folder, per_second, utilisation):
    """Return traffic with the trace's token sizes, and a server that it loads this much."""
    path = folder / "AzureLLMInferenceTrace_conv.csv"
    inputs, outputs = np.loadtxt(path, delimiter=",", skiprows=1, usecols=(1, 2), unpack=True)
    server = Server(slots=64, step_seconds_per_request=0.0001, kv_cache_tokens=400_000, timeout_seconds=120)
    slower = capacity(server, inputs.mean(), outputs.mean()) * utilisation / per_second
    server = replace(
        server,
        prefill_seconds=server.prefill_seconds * slower,
        prefill_tokens_per_second=server.prefill_tokens_per_second / slower,
        step_seconds=server.step_seconds * slower,
        step_seconds_per_request=server.step_seconds_per_request * slower,
    )
    return [Traffic(per_second, ListedSizes(inputs, outputs))], [server]


def troubled_moments(simulation, objectives, hours):
    """Return how many looks in these hours were troubled, and each objective's share of bad requests."""
    before, count, bad, judged = Sampled.joined([]), 0, np.zeros(len(objectives)), np.zeros(len(objectives))
    for _ in range(hours):
        start = simulation.now
        batch = replace(simulation.run_until(start + HOUR), request_ids=None)
        verdicts = [judge(objective, batch) for objective in objectives]
        bad += [verdict.bad.sum() for verdict in verdicts]
        judged += [verdict.judged.sum() for verdict in verdicts]
        hour = Sampled.of(batch, verdicts).thinned()
        moments = np.arange(start, start + HOUR, STEP_SECONDS) + STEP_SECONDS
        count += int(burning_at(objectives, Sampled.joined([before, hour]), moments).sum())
        before = hour.between(start + HOUR - RECENT_SECONDS, start + HOUR)
    return count, bad / judged
