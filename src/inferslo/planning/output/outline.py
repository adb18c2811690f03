"""What a plan says, and in which order: the answer first."""

from collections.abc import Iterator

from inferslo.cost.hardware import HOURS_A_MONTH
from inferslo.planning.output import wording
from inferslo.planning.output.wording import PHRASES, TITLES, cents, number
from inferslo.planning.placement.flips import MAX_FACTOR
from inferslo.planning.placement.result import Flip, Option, Plan, RouteLoad
from inferslo.reports.content.blocks import Block, Card, Cell, Note, Section, Table
from inferslo.reports.content.chart import Chart, Line, Mark, number_axis
from inferslo.units import format_amount, format_share, format_usd

_MAX_NAMED = 3


def subtitle(plan: Plan) -> str:
    if plan.volume is None:
        return "The volume of traffic is unknown"
    tokens = f" and {format_amount(amount)} tokens" if (amount := plan.volume.tokens_per_day) else ""
    return f"For {format_amount(plan.volume.requests_per_day)} requests{tokens} a day"


def sections(plan: Plan) -> list[Section]:
    parts = {
        "The answer": _answer(plan),
        "The options": _options(plan),
        "Break-even": _break_even(plan),
        "What would change the answer": _flips(plan),
        "The arithmetic, for a month": _arithmetic(plan),
        "What it rests on": _figures(plan),
        "Rules of thumb": _rules(plan),
    }
    return [Section(title, blocks) for title, each in parts.items() if (blocks := list(each))]


def _answer(plan: Plan) -> Iterator[Block]:
    idle = [Note(wording.idle(gpu), "warn") for gpu in plan.idle_gpus]
    open_ends = [Note(words, "warn") for words in plan.cannot_conclude]
    chosen = next((option for option in plan.options if option.name == plan.recommendation), None)
    if chosen is None:
        yield Card(
            "Cannot conclude", "which option is best.", "warn", [*open_ends, *idle, *map(Note, plan.caveats)]
        )
        return
    notes = [Note(f"{subtitle(plan)}{f': {setup}' if (setup := wording.setup(chosen, _MAX_NAMED)) else ''}.")]
    notes += [
        Note(f"Ruled out, though cheaper: {PHRASES[option.name]}, since {option.ruled_out}.")
        for option in plan.options
        if option.ruled_out and option.usd_per_month and option.usd_per_month < (chosen.usd_per_month or 0)
    ]
    notes += [Note(wording.flip(flip)) for flip in plan.flips[:1]]
    notes += [*open_ends, *idle, *(Note(caveat, "warn") for caveat in plan.caveats)]
    yield Card(f"Use {PHRASES[chosen.name]}:", wording.headline(plan, chosen), "good", notes)


def _options(plan: Plan) -> Iterator[Block]:
    def row(option: Option) -> list[Cell | str | None]:
        chosen, usd, each = (
            option.name == plan.recommendation,
            option.usd_per_month,
            option.usd_per_thousand_requests,
        )
        name = Cell(TITLES[option.name], tone="good" if chosen else "quiet" if option.ruled_out else "")
        machines = " and ".join(f"{pool.replicas:,} × {pool.machine}" for pool in option.pools)
        money = (None if usd is None else cents(usd), None if each is None else format_usd(each))
        return [name, machines or None, wording.p95(option), *money]

    if any(option.usd_per_month is not None for option in plan.options):
        judged = any(option.p95 and option.p95.verdict != "unknown" for option in plan.options)
        names = ["Option", "Machines", "p95 holds" if judged else "p95"]
        yield Table("", names, ["A month", "Per 1,000 requests"], list(map(row, plan.options)))
        for option in plan.options:
            if option.ruled_out:
                yield Note(f"{TITLES[option.name]} is ruled out: {option.ruled_out}.", "quiet")


def _break_even(plan: Plan) -> Iterator[Block]:
    slow = {option.name for option in plan.options if option.ruled_out}
    sentences = [
        wording.break_even(plan, one)
        + (" They are ruled out, though." if one.option in slow and one.requests_per_day else "")
        for one in plan.break_even
    ]
    yield from map(Note, sentences)
    if not plan.curve:
        return
    lines = [
        Line(
            TITLES[name],
            [(point.requests_per_day, getattr(point, f"{name}_usd") or None) for point in plan.curve],
        )
        for name in ("api", "gpu", "cpu")
    ]
    lines = [line for line in lines if any(usd for _, usd in line.points)]
    marks = [Mark("this traffic", plan.volume.requests_per_day)] if plan.volume else []
    marks += [
        Mark(f"{TITLES[o.option]} break-even", o.requests_per_day)
        for o in plan.break_even
        if o.requests_per_day and o.option not in slow
    ]
    costs = [usd for line in lines for _, usd in line.points if usd]
    yield Chart(
        "Cost a month, by requests a day",
        " ".join(sentences) or "What each option would cost at other volumes.",
        number_axis(
            (point.requests_per_day for point in plan.curve), format_amount, log=True, title="Requests a day"
        ),
        number_axis(costs, lambda usd: f"${format_amount(usd)}", log=True),
        lines,
        marks=marks,
    )


def _flips(plan: Plan) -> Iterator[Block]:
    if plan.recommendation is None:
        return
    tokens = plan.volume.tokens_per_day if plan.volume else None

    def change(flip: Flip) -> Cell:
        if flip.assumption != "rate" or not tokens:
            return Cell(wording.change(flip))
        daily = tokens * float(flip.flips_at) / float(flip.now)
        return Cell(wording.change(flip), f"{format_amount(daily)} tokens a day")

    rows: list[list[Cell | str]] = [
        [
            wording.label(f.assumption),
            wording.value(f.assumption, f.now),
            change(f),
            TITLES[f.recommendation],
        ]
        for f in plan.flips
    ]
    if rows:
        yield Table("", ["Figure", "Now", "If it went", "The answer"], [], rows, "change")
    none = "No other single figure does" if rows else "No single figure does"
    yield Note(f"{none}, from {MAX_FACTOR} times less to {MAX_FACTOR} times more.", "quiet")


def _arithmetic(plan: Plan) -> Iterator[Block]:
    priced = [option for option in plan.options if option.usd_per_month is not None]
    if plan.volume is None or not priced:
        return
    daily, monthly = number(plan.volume.requests_per_day), number(plan.volume.requests_per_month)
    yield Note(f"{daily} requests a day ÷ 24 × {HOURS_A_MONTH} hours a month = {monthly} requests.")
    if len(plan.routes) > 1:
        yield Table(
            "",
            ["Route"],
            ["Requests", "Tokens in", "Of them cached", "Tokens out"],
            list(map(_route, plan.routes)),
            "route",
        )
    for option in priced:
        origins = {pool.machine: f" ({pool.price_origin} price)" for pool in option.pools}
        facts = [("Routes", wording.setup(option))] if option.routes else []
        facts += [fact for pool in option.pools for fact in wording.sizing(pool)]
        facts += [(item.name + origins.get(item.name, ""), wording.arithmetic(item)) for item in option.items]
        facts += [("p95", option.p95.reason)] if option.p95 else []
        yield Card(
            TITLES[option.name],
            cents(option.usd_per_month or 0),
            notes=[Note(": ".join(fact)) for fact in facts],
        )


def _route(route: RouteLoad) -> list[Cell | str | None]:
    read, written = (
        None if size is None else number(size) for size in (route.input_tokens, route.output_tokens)
    )
    cached = format_share(route.cached_share) if route.cached_share else None
    return [Cell(route.route, route.api_model or ""), number(route.requests_per_month), read, cached, written]


def _figures(plan: Plan) -> Iterator[Block]:
    rows = [
        [
            wording.label(figure.name),
            Cell(wording.value(figure.name, figure.value), figure.note or ""),
            figure.origin and Cell(figure.origin, tone="warn" if figure.origin == "assumed" else ""),
        ]
        for figure in plan.figures
    ]
    # In two tables, since a page folds a long one away.
    split = next(index for index, figure in enumerate(plan.figures) if figure.name == "model_size")
    yield Table("", ["Traffic", "Figure", "Origin"], [], rows[:split])
    yield Table("", ["Serving", "Figure", "Origin"], [], rows[split:])
    yield Note(
        f"Assumptions are from the catalogue of {plan.catalogue_date}; see --print-catalogue.", "quiet"
    )


def _rules(plan: Plan) -> Iterator[Block]:
    for rule in plan.rules_of_thumb:
        agrees = "agrees" if rule.favours == plan.recommendation else "says otherwise"
        compared = plan.recommendation and rule.favours
        verdict = f" Applies here{f', and the arithmetic {agrees}' if compared else ''}."
        yield Note(f"{rule.rule}.{verdict if rule.applies else ''}", "" if rule.applies else "quiet")
