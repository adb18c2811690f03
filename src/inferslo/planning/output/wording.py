"""The sentences of a plan, whatever it is rendered as."""

import math
from collections.abc import Iterator

import numpy as np

from inferslo.planning.placement.latency import NOT_AWAITED
from inferslo.planning.placement.result import (
    BreakEven,
    Choice,
    Factor,
    Flip,
    IdleGpu,
    Item,
    Option,
    Plan,
    Pool,
)
from inferslo.units import format_amount, format_count, format_duration, format_share

TITLES: dict[Choice, str] = {"api": "Hosted API", "gpu": "GPU", "cpu": "CPU", "hybrid": "Hybrid"}
PHRASES: dict[Choice, str] = {"api": "a hosted API", "gpu": "GPUs", "cpu": "CPUs", "hybrid": "a hybrid"}

_FIGURES = {
    "rate": ("Sustained rate", "{} requests/s"),
    "burst": ("Burst", "{} requests/s"),
    "hours_per_day": ("Hours a day", "{}"),
    "input_tokens": ("Mean input", "{} tokens"),
    "output_tokens": ("Mean output", "{} tokens"),
    "cached_share": ("Cached input", "%"),
    "p95_seconds": ("p95 target", "{} s"),
    "seen_p95_seconds": ("p95 seen", "{} s"),
    "api_model": ("API", "{}"),
    "api_discount": ("API discount", "%"),
    "api_price_factor": ("API price", "{} × today's"),
    "model_size": ("Model to host", "{}B parameters"),
    "utilization": ("Use in a burst", "%"),
    "discount": ("Machine discount", "%"),
    "engineering_hours": ("Engineering", "{} h a month"),
    "engineering_usd_per_hour": ("Engineering rate", "${} an hour"),
    "usd_per_hour": ("Price of", "${} an hour"),
    "capacity": ("Capacity of", "{} requests/s"),
}


def number(value: float) -> str:
    """Spell a figure in full, since the totals follow from it."""
    whole, point, decimals = np.format_float_positional(value, 12, fractional=False, trim="-").partition(".")
    return f"{int(whole):,}{point}{decimals}"


def price(usd: float) -> str:
    whole, _, decimals = number(usd).partition(".")
    return f"${whole}.{decimals:0<2}" if decimals else f"${whole}"


def cents(usd: float) -> str:
    return f"${usd:,.2f}"


def dollars(usd: float) -> str:
    return f"${usd:,.0f}" if usd >= 10 else cents(usd)


def label(name: str) -> str:
    key, _, machine = name.partition(":")
    return f"{_FIGURES[key][0]} {machine}".strip() if key in _FIGURES else key.replace("_", " ").capitalize()


def value(name: str, figure: float | str | None) -> str:
    if figure is None:
        return "none" if name == "p95_seconds" else "unknown"
    if isinstance(figure, str):
        return figure
    form = _FIGURES.get(name.partition(":")[0], ("", "{}"))[1]
    if name == "api_price_factor" and figure == 1:
        return "today's"
    spell = price if form.startswith("$") else number
    return format_share(figure) if form == "%" else form.removeprefix("$").format(spell(figure))


def headline(plan: Plan, chosen: Option) -> str:
    assert chosen.usd_per_month is not None
    cost = f"about {dollars(chosen.usd_per_month)} a month"
    others = [
        (o.usd_per_month, o.name)
        for o in plan.options
        if o is not chosen and o.usd_per_month and not o.ruled_out
    ]
    if not others:
        return f"{cost}. No other option qualifies."
    usd, name = min(others)
    close = ", which saves too little to be worth running in two places" if usd < chosen.usd_per_month else ""
    return f"{cost}, against {dollars(usd)} for {PHRASES[name]}{close}."


def setup(option: Option, most_named: float = math.inf) -> str:
    """Return `3 × l4`, or for a hybrid, where each route goes."""

    def named(names: list[str]) -> str:
        return ", ".join(names) if len(names) <= most_named else f"{names[0]} and other routes"

    machines: dict[str, str] = {pool.kind: f"{pool.replicas:,} × {pool.machine}" for pool in option.pools}
    places = {place: machines.get(place, "the API") for place in ("gpu", "cpu", "api")}
    routes = {place: [one.route for one in option.routes if one.place == place] for place in places}
    parts = [f"{named(names)} on {places[place]}" for place, names in routes.items() if names]
    return "; ".join(parts or machines.values())


def p95(option: Option) -> str | None:
    if option.p95 == NOT_AWAITED:
        return "no target"
    if option.p95 is None or option.p95.p95_seconds is None:
        return "unknown" if option.p95 else None
    seconds = format_duration(option.p95.p95_seconds)
    return f"about {seconds}" if option.p95.verdict == "unknown" else f"{option.p95.verdict} ({seconds})"


def arithmetic(item: Item) -> str:
    def spell(factor: Factor) -> str:
        return price(factor.value) if factor.unit == "usd" else f"{number(factor.value)} {factor.unit}"

    return f"{' × '.join(map(spell, item.factors))} = {cents(item.usd)}"


def sizing(pool: Pool) -> Iterator[tuple[str, str]]:
    capacity = f"{number(pool.capacity_requests_per_second)} requests/s"
    sizes = (
        pool.input_tokens,
        pool.input_tokens_per_second,
        pool.output_tokens,
        pool.output_tokens_per_second,
    )
    if None not in sizes:
        how = "1 ÷ ({} in ÷ {}/s + {} out ÷ {}/s)".format(*(number(size or 0) for size in sizes))
        capacity = f"{how} = {capacity}"
    yield f"One {pool.machine}", f"{capacity} ({pool.capacity_origin})"
    each = f"{number(pool.capacity_requests_per_second)} × {format_share(pool.target_utilization)}"
    needed = f"{number(pool.peak_requests_per_second)} requests/s ÷ ({each}), rounded up"
    yield "Replicas", f"{needed}, + {format_count(pool.spares, 'spare')} = {pool.replicas:,}"
    busy = f"{format_share(pool.mean_utilization, 0)} of the time paid for"
    yield "Busy", f"{busy}; at full load a request would cost {price(pool.usd_per_request_at_capacity)}"


def break_even(plan: Plan, crossing: BreakEven) -> str:
    who = PHRASES[crossing.option]
    if crossing.requests_per_day is None:
        own, api = price(crossing.usd_per_request_at_scale), price(crossing.api_usd_per_request)
        words = (
            f"{who} never break even at the speed taken here: "
            f"at any scale a request costs {own} or more, against the API's {api}."
        )
        if (
            (same := crossing.same_bill_requests_per_day)
            and crossing.option == "gpu"
            and plan.volume
            and same > plan.volume.requests_per_day
        ):
            words += f" The API's bill reaches their present one at {number(same)} requests a day, "
            words += "which would take more machines."
        return words
    tokens = f" ({format_amount(crossing.tokens_per_day)} tokens)" if crossing.tokens_per_day else ""
    words = (
        f"{who} first cost less than the API at {number(crossing.requests_per_day)} requests a day{tokens}"
    )
    if plan.volume is None:
        return f"{words}."
    ratio = crossing.requests_per_day / plan.volume.requests_per_day
    share = f"{format_amount(ratio)} times" if ratio > 1 else f"{format_share(ratio, 0)} of"
    return f"{words}, {share} this traffic."


def flip(one: Flip) -> str:
    name = label(one.assumption)
    name = name if name.startswith("API") else name[0].lower() + name[1:]
    return f"The nearest change that favours {PHRASES[one.recommendation]}: {name} {change(one)}."


def change(one: Flip) -> str:
    then = value(one.assumption, one.flips_at)
    if isinstance(one.flips_at, str) or isinstance(one.now, str):
        return then
    return f"{'up' if one.flips_at > one.now else 'down'} to {then}"


def idle(gpu: IdleGpu) -> str:
    share = format_share(gpu.mean_utilization, 0)
    if gpu.origin == "measured":
        return f"GPU {gpu.name} is mostly idle: it was busy {share} of the time that it was watched."
    return f"The {gpu.name} GPUs would be mostly idle: busy {share} of the time paid for."
