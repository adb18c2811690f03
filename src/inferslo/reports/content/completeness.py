"""How far a report's figures can be trusted."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from msgspec.structs import replace

from inferslo.reports import wording
from inferslo.reports.content.blocks import Block, Cell, Figure, Figures, Note, Table
from inferslo.reports.content.times import Times, epoch
from inferslo.reports.model import BlindSpot, ObjectiveResult, Report
from inferslo.units import format_count, format_share

_FLEET = (
    "These figures come from the agents' counters. Percentiles are estimates, and requests in maintenance "
    "are left out without being listed."
)

_TIMINGS = {"latency", "ttft", "queue_wait"}


def completeness(report: Report) -> Iterator[Block]:
    if figures := [*_coverage(report), *input_warnings(report)]:
        yield Figures(figures)
    if report.period and report.steps is None:
        yield Note(_FLEET, "quiet")
    elif any(objective.total or objective.excluded.total for objective in report.objectives):
        numbers = ["Before exclusions", "Excluded", "After exclusions", "Limit skipped"]
        yield Table("", ["Objective"], numbers, list(map(_exclusions, report.objectives)), "objective")
    yield from (Note(f"Blind spot: {spot}.", "warn") for spot in blind_spots(report))
    times = Times(report)
    if report.completeness and (wider := report.completeness.breakdown):
        covered = times.between(wider.start, wider.end)
        yield Note(f"Routes and percentiles cover {covered}. The other figures are exact.", "quiet")
    if report.completeness and report.completeness.gaps:
        longest_first = sorted(report.completeness.gaps, key=lambda gap: epoch(gap.start) - epoch(gap.end))
        rows = [
            [times.brief(g.start), times.brief(g.end), times.lasted(g.start, g.end)] for g in longest_first
        ]
        yield Table("", ["No requests from"], ["Until", "Lasted"], rows, "gap")


def blind_spots(report: Report, *, leave_out: Collection[str | None] = ()) -> Iterator[str]:
    """Yield a sentence for each fix, however many sources need it. `leave_out` are reasons already shown."""
    by_fix: dict[str, list[BlindSpot]] = defaultdict(list)
    for spot in report.completeness.blind_spots if report.completeness else ():
        by_fix[spot.fix].append(spot)
    names, every = wording.HIDDEN_NAMES, {spot.source for spots in by_fix.values() for spot in spots}
    for fix, spots in by_fix.items():
        sources, kinds = {spot.source for spot in spots}, {spot.hides for spot in spots}
        who = _short(spots[0].source, every) + (f" and {len(sources) - 1:,} more" if len(sources) > 1 else "")
        short = names | (dict.fromkeys(_TIMINGS, "timings") if kinds >= _TIMINGS else {})
        *others, last = dict.fromkeys(name for kind, name in short.items() if kind in kinds)
        worst = min(spots, key=lambda spot: list(names).index(spot.hides))
        requests = format_count(sum(spot.requests for spot in spots if spot.hides == worst.hides), "request")
        hidden = f"{', '.join(others)} or {last}" if others else last
        why = "" if f"{worst.reason}; {fix}" in leave_out else f": {worst.reason}; {fix}"
        yield f"{who} cannot show {hidden} ({requests}){why}"


def _short(source: str, sources: Collection[str]) -> str:
    """Return a file's name without its folders, unless another source has the same."""
    name = source.rpartition("/")[2]
    return name if name and sum(other.rpartition("/")[2] == name for other in sources) == 1 else source


def input_warnings(report: Report) -> Iterator[Figure]:
    """Yield a warning for each problem with the input, and nothing if there is none."""
    if report.rejected_lines:
        yield Figure("Rejected", format_count(report.rejected_lines, "line"), "not counted above", "warn")
    if probes := report.probes_among_requests:
        share = format_share(min(probes / report.requests, 1), 1)
        yield Figure("Probes", f"up to {probes:,}", f"{share} of the requests, sent by the agent itself")
    if not (known := report.completeness):
        return
    if known.source_gaps:
        times = format_count(known.source_gaps, "time")
        yield Figure("Lines lost", times, "from a log, a pipe or the ledger, so totals may be short", "warn")
    if known.gaps:
        yield Figure("Gaps", f"{len(known.gaps):,}", "silent for longer than chance explains", "warn")
    if known.undated_requests and report.at:
        yield Figure("Undated", format_count(known.undated_requests, "request"), "in no chart or alert")
    if known.folded_requests:
        folded = format_count(known.folded_requests, "request")
        yield Figure("Folded", folded, 'under "other", beyond the limit on routes and models')


def _coverage(report: Report) -> Iterator[Figure]:
    if not (known := report.completeness):
        return
    if known.lines_read is not None:
        yield Figure(
            "Lines read",
            format_share(known.lines_read),
            "the rest were rejected" if report.rejected_lines else "",
        )
    if known.period_covered is not None:
        covered = format_share(known.period_covered, 1)
        yield Figure("Period covered", covered, "where there is data, less any gaps")


def _exclusions(objective: ObjectiveResult) -> list[Cell | str | None]:
    def judged(good: int, total: int) -> Cell | None:
        if not total or objective.state == "unmeasurable":
            return None
        counts = wording.counts(replace(objective, good=good, total=total))
        return Cell(wording.attainment(good / total, objective.target), counts)

    left_out = objective.excluded
    return [
        objective.name,
        judged(objective.good + left_out.good, objective.total + left_out.total),
        f"{left_out.total:,}",
        judged(objective.good, objective.total),
        ", ".join(f"{measure} on {count:,}" for measure, count in objective.unmeasured.items()) or None,
    ]
