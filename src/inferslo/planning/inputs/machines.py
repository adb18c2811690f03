"""The machines to compare: the catalogue's, corrected by what was stated or measured."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from inferslo.config.base import suggest
from inferslo.config.plan import PlanSection
from inferslo.errors import UsageError
from inferslo.planning.inputs.catalogue import API, Catalogue, MachineEntry, middle
from inferslo.planning.inputs.loadtests import read_loadtest
from inferslo.planning.inputs.observed import Observed
from inferslo.planning.inputs.volume import MIN_REQUESTS
from inferslo.planning.placement.planner import Notes
from inferslo.planning.placement.scenario import Evidence, Machine, rounded
from inferslo.reports.telemetry import Gpu

_PARAMETERS = re.compile(r"(?<![a-z\d.])(?:(\d{1,2})x)?(\d{1,3}(?:\.\d{1,2})?)([bm])(?![a-z\d])")
_MIN_MILLIONS = 20  # A smaller number before an M is a context length, as in `-1m`.


@dataclass(frozen=True, slots=True)
class Served:
    """What served the traffic that was seen."""

    by: str
    replicas: int
    peak_rate: float | None
    evidence: Evidence


def model_billions(stated: PlanSection, seen: Observed | None, catalogue: Catalogue, notes: Notes) -> float:
    """Return the parameters, in billions, of the largest model whose name gives its size."""
    named = [(size, s.model) for s in (seen.scopes if seen else ()) if (size := _billions_in(s.model))]
    if stated.model_size is None and named:
        notes.figure("model_size", max(named)[0], "assumed", f"from the name {max(named)[1]}")
        return max(named)[0]
    return notes.settle("model_size", stated.model_size, catalogue.model_size)


def served_of(
    stated: PlanSection,
    seen: Observed | None,
    gpus: Sequence[Gpu],
    sizes: tuple[float | None, float | None],
    catalogue: Catalogue,
    notes: Notes,
) -> Served | None:
    if seen is None or seen.p95_seconds is None or seen.requests < MIN_REQUESTS:
        if stated.served_by:
            notes.caveats.append(
                f"--served-by was not used: it takes {MIN_REQUESTS} requests with a latency."
            )
        return None
    words = {word for gpu in gpus for word in re.split(r"[\s-]+", (gpu.name or "").lower())}
    watched = next((entry.name for entry in catalogue.machines if entry.name in words), None)
    billed = all("cost_usd" in scope.means for scope in seen.scopes)
    if (by := stated.served_by or (API if billed else watched)) is None:
        notes.figure("served_by", None, "stated", "state --served-by to use its speed and latency")
        return None
    replicas = stated.served_replicas or (len(gpus) if by == watched else 1)
    why = "its requests have a cost" if by == API else "from the GPU's telemetry"
    note = None if stated.served_by else why
    name = by if by == API else f"{replicas} × {by}"
    notes.figure("served_by", name, "stated" if stated.served_by else "assumed", note)
    evidence = Evidence(
        p95_seconds=seen.p95_seconds, source="the traffic seen", input_tokens=sizes[0], output_tokens=sizes[1]
    )
    return Served(by, replicas, seen.pace.burst if seen.pace else None, evidence)


def machines_of(
    stated: PlanSection,
    catalogue: Catalogue,
    billions: float,
    served: Served | None,
    target: float | None,
    notes: Notes,
) -> tuple[Machine, ...]:
    machines = []
    for entry in catalogue.machines:
        if getattr(stated, entry.kind) not in (None, entry.name):
            continue
        machine = _listed(entry, stated, catalogue.model_size / billions, billions <= entry.largest_model)
        if entry.name in stated.loadtest:
            machine = _tested(machine, Path(stated.loadtest[entry.name]), notes)
        if served and served.by == entry.name and machine.evidence is None:
            machine = _seen(machine, served, target)
        if (capacity := stated.capacity.get(entry.name)) is not None:
            machine = replace(machine, requests_per_second=capacity, speed_origin="stated", fits=True)
        if machine.usd_per_hour is None and (machine.evidence or machine.speed_origin != "assumed"):
            notes.caveats.append(f"{entry.name} was not compared; state --usd-per-hour {entry.name}=USD.")
        machines.append(machine)
    return tuple(machines)


def api_evidence(stated: PlanSection, served: Served | None, notes: Notes) -> Evidence | None:
    if API in stated.loadtest:
        tested = read_loadtest(Path(stated.loadtest[API]))
        notes.caveats += [] if tested.evidence else tested.caveats
        return tested.evidence
    # What one model did says nothing of another.
    return served.evidence if served and served.by == API and not stated.api_model else None


def check_names(stated: PlanSection, catalogue: Catalogue) -> None:
    names = [entry.name for entry in catalogue.machines]
    for flag, given, known in (
        ("--gpu", [stated.gpu], [entry.name for entry in catalogue.machines if entry.kind == "gpu"]),
        ("--cpu", [stated.cpu], [entry.name for entry in catalogue.machines if entry.kind == "cpu"]),
        ("--usd-per-hour", stated.usd_per_hour, names),
        ("--capacity", stated.capacity, names),
        ("--loadtest", stated.loadtest, [*names, API]),
        ("--served-by", [stated.served_by], [*names, API]),
    ):
        for name in given:
            if name is not None and name not in known:
                more = "(To add one, see --print-catalogue.)"
                raise UsageError(f"{flag}: the catalogue has no {name}; {suggest(name, known)} {more}")


def _listed(entry: MachineEntry, stated: PlanSection, speedup: float, fits: bool) -> Machine:
    speeds = (entry.input_tokens_per_second, entry.output_tokens_per_second)
    assumed = None if entry.usd_per_hour is None else middle(entry.usd_per_hour)
    return Machine(
        name=entry.name,
        kind=entry.kind,
        usd_per_hour=stated.usd_per_hour.get(entry.name, assumed),
        price_origin="stated" if entry.name in stated.usd_per_hour else "assumed",
        input_tokens_per_second=middle(speeds[0]),
        output_tokens_per_second=middle(speeds[1]),
        fastest=max(max(speed) / middle(speed) for speed in speeds),
        fits=fits,
    ).faster(speedup)


def _tested(machine: Machine, path: Path, notes: Notes) -> Machine:
    tested = read_loadtest(path)
    notes.caveats += tested.caveats
    if tested.requests_per_second is None or tested.evidence is None:
        return machine
    return _calibrated(machine, tested.requests_per_second, tested.evidence)


def _seen(machine: Machine, served: Served, target: float | None) -> Machine:
    """Use observed traffic that met the target as a lower bound on capacity. It never shows the limit."""
    seen = served.evidence
    each = (served.peak_rate or 0) / served.replicas
    capacity = machine.capacity(seen.input_tokens, seen.output_tokens)
    if each > (capacity or 0) and (target is None or seen.p95_seconds <= target):
        return _calibrated(machine, each, seen)
    if not each or not capacity:
        return replace(machine, fits=True)
    return replace(machine, fits=True, evidence=replace(seen, load=each / capacity))


def _calibrated(machine: Machine, capacity: float, evidence: Evidence) -> Machine:
    """Scale both speeds to fit a measurement, so that it carries over to requests of other sizes."""
    seconds = machine.token_seconds(evidence.input_tokens, evidence.output_tokens)
    machine = (
        machine.faster(capacity * seconds)
        if seconds
        else replace(machine, requests_per_second=rounded(capacity))
    )
    return replace(machine, speed_origin="measured", fits=True, evidence=evidence)


def _billions_in(model: str) -> float | None:
    sizes = [
        int(experts or 1) * float(number) / (1 if unit == "b" else 1000)
        for experts, number, unit in _PARAMETERS.findall(model.lower())
        if unit == "b" or float(number) >= _MIN_MILLIONS
    ]
    return max(sizes, default=None)
