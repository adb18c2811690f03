"""Puts a plan together."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from inferslo.planning.placement.break_even import break_even, curve
from inferslo.planning.placement.flips import flips
from inferslo.planning.placement.options import choose, compare
from inferslo.planning.placement.result import Choice, Figure, Flip, IdleGpu, Option, Plan, RouteLoad, Volume
from inferslo.planning.placement.rules_of_thumb import rules_of_thumb
from inferslo.planning.placement.scenario import DAYS_A_MONTH, Origin, Route, Scenario, rounded

MOSTLY_IDLE = 0.3


@dataclass(slots=True)
class Notes:
    """Where a scenario's figures came from, and what they leave open."""

    figures: list[Figure] = field(default_factory=list)
    cannot_conclude: list[str] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)

    def figure(self, name: str, value: float | str | None, origin: Origin, note: str | None = None) -> None:
        self.figures.append(Figure(name, value, None if value is None else origin, note))

    def settle(self, name: str, stated: float | None, assumed: float) -> float:
        """Record and return the stated value, or else the assumed one."""
        value = assumed if stated is None else stated
        self.figure(name, value, "assumed" if stated is None else "stated")
        return value


def make_plan(scenario: Scenario, notes: Notes, gpus: Mapping[str, float], catalogue_date: str) -> Plan:
    """`gpus` gives the mean utilisation of each GPU that was watched."""
    options = compare(scenario) if scenario.volume_known else []
    answer = choose(options)
    found = (break_even(scenario, "gpu"), break_even(scenario, "cpu"))
    crossings = [one for one in found if one]
    idle = [IdleGpu(name=name, mean_utilization=used, origin="measured") for name, used in gpus.items()]
    idle += [
        IdleGpu(name=pool.machine, mean_utilization=pool.mean_utilization, origin="calculated")
        for option in options
        for pool in option.pools
        if pool.kind == "gpu" and option.name == ("hybrid" if answer == "hybrid" else "gpu")
    ]
    changes = flips(scenario, options, answer) if answer else []
    ruled_out = {option.name for option in options if option.ruled_out}
    cannot = list(notes.cannot_conclude)
    if answer is None and not cannot:
        reasons = (f"{one.name.upper()}: {one.ruled_out}." for one in options if one.name != "hybrid")
        cannot.append(f"Every option is ruled out. {' '.join(reasons)}")
    return Plan(
        recommendation=answer,
        cannot_conclude=cannot,
        caveats=[*notes.caveats, *_caveats(scenario, options, answer, changes)],
        catalogue_date=catalogue_date,
        volume=_volume(scenario) if scenario.volume_known else None,
        routes=[_load(scenario, route) for route in scenario.routes if scenario.volume_known],
        figures=notes.figures,
        options=options,
        break_even=crossings,
        curve=curve(scenario, [one for one in crossings if one.option not in ruled_out]),
        flips=changes,
        idle_gpus=[gpu for gpu in idle if gpu.mean_utilization < MOSTLY_IDLE],
        rules_of_thumb=rules_of_thumb(scenario),
    )


def _volume(scenario: Scenario) -> Volume:
    daily, tokens = scenario.requests_per_day, scenario.tokens_per_day
    return Volume(
        requests_per_day=rounded(daily, 9),
        requests_per_month=rounded(daily * DAYS_A_MONTH, 9),
        tokens_per_day=tokens and round(tokens),
    )


def _load(scenario: Scenario, route: Route) -> RouteLoad:
    return RouteLoad(
        route=route.name,
        requests_per_month=rounded(scenario.requests_per_month(route), 8),
        input_tokens=route.input_tokens,
        output_tokens=route.output_tokens,
        cached_share=route.cached_share,
        api_model=route.price.name if route.price else None,
        workload="batch" if route.batch else "interactive",
        third_parties="banned" if route.private else "allowed",
    )


def _caveats(
    scenario: Scenario, options: Sequence[Option], answer: Choice | None, changes: Sequence[Flip]
) -> Iterator[str]:
    chosen = next((option for option in options if option.name == answer), None)
    if chosen is None:
        return
    gpus = next(option for option in options if option.name == "gpu")
    if gpus.usd_per_month is None:
        yield f"GPUs were not compared: {gpus.ruled_out}."
    if chosen.p95 and chosen.p95.verdict == "unlikely":
        yield (
            "No option is likely to hold the p95 target, and this one comes closest. "
            "Try a smaller model, shorter replies, or a faster GPU with --usd-per-hour."
        )
    elif scenario.p95_seconds is not None and chosen.p95 and chosen.p95.verdict != "likely":
        yield f"Whether the p95 target holds is {chosen.p95.verdict}; load-test it before you commit."
    unpriced = [one.name for one in scenario.machines if one.fits and one.usd_per_hour is None]
    if unpriced and gpus.ruled_out and 0 < (gpus.usd_per_month or 0) < (chosen.usd_per_month or 0):
        yield (
            f"{' and '.join(unpriced)} may be fast enough, but had no price to compare; "
            f"state --usd-per-hour {unpriced[0]}=USD."
        )
    decisive = {flip.assumption for flip in changes}
    pools = chosen.pools or [pool for pool in gpus.pools if f"capacity:{pool.machine}" in decisive]
    if guessed := [pool.machine for pool in pools if pool.capacity_origin == "assumed"]:
        doubt = "and may be several times off"
        if any(pool.kind == "gpu" and pool.machine in guessed for pool in pools):
            doubt = "for one request at a time; a server that batches may need several times fewer GPUs"
        yield (
            f"The speed of {' and '.join(guessed)} is assumed, {doubt}. "
            f"Measure it with `inferslo loadtest`, and pass --loadtest {guessed[0]}=FILE."
        )
