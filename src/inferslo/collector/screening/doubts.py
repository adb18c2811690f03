"""What a stream's examples leave in doubt, each with the setting that settles it."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Literal

from inferslo.collector.columns.units import spelled_fields
from inferslo.collector.screening import unmapped
from inferslo.collector.screening.rivals import Kind, kinds_of, parting, rivals_of
from inferslo.collector.screening.sample import Sample, Shape
from inferslo.collector.screening.where import spelled
from inferslo.collector.screening.words import may_name_a_failed_request, names_a_failed_request
from inferslo.config.sources import NO_KEY
from inferslo.records import BlindSpot

_ANY_WHERE = "--where KEY=VALUE, or `where:` on the source, with a value that only the requests' lines have"


def about_lines(sample: Sample, used: Mapping[str, Sequence[str]], min_lines: int) -> Iterator[BlindSpot]:
    """Yield at most one doubt of which lines are requests. `used` has the keys of each field."""
    kinds = kinds_of(sample)
    counted = [kind for kind in kinds if kind.shape < Shape.ONLY_TIMED]
    failed = [kind for kind in counted if Shape.FAILED in kind.shape]
    timed = [kind for kind in kinds if Shape.ONLY_TIMED in kind.shape]
    # An access line is written whatever happens, but a line without a route may be on the happy path alone.
    routed = any(Shape.ROUTE | Shape.STATUS in kind.shape for kind in counted)
    is_loss = names_a_failed_request if routed else may_name_a_failed_request
    alarms = [kind for kind in kinds if kind.shape == Shape.UNREAD | Shape.FAILED]
    lost = [kind for kind in alarms if not kind.label or is_loss(kind.label)]
    if found := rivals_of(counted, {key for keys in used.values() for key in keys}, min_lines):
        main, dropped = found
        where = parting([kind for kind in counted if kind not in dropped], dropped, used.get("latency", ()))
        fix = f"to leave them out, add {spelled(where) if where else _ANY_WHERE}"
        if main.label and all(kind.label for kind in dropped):
            fix += (
                f"; if they are requests, name each `{main.examples[0].label_key}` that is one there instead"
            )
        elif common := _common_key(counted):
            fix += f"; if they are requests, give `{common}` the value `*` there instead"
        yield BlindSpot("requests", f"{_describe(dropped, main)} may not be requests of their own", fix)
    elif timed and len(failed) == len(counted) and sum(kind.lines for kind in timed) >= min_lines:
        usual = max(timed, key=lambda kind: (kind.lines, kind.label))
        reason = f"{_describe([usual])} have only a duration, as a database query's line might"
        yield BlindSpot("requests", reason, f"if they are the requests, add {_naming([usual, *failed])}")
    elif lost and counted and not failed:
        reason = f"{_describe(lost, counted[0])} tell of failures, but have no status and are not counted"
        fix = f"to count them, add {_naming([*counted, *lost])}; if no caller saw them, name only the others"
        yield BlindSpot("requests", reason, fix)


def about_keys(
    sample: Sample,
    known: Collection[str],
    unused: Collection[str],
    taken: Collection[str],
    of_status: unmapped.OfStatus,
) -> Iterator[BlindSpot]:
    """Yield a doubt for each of status and latency that seems to be under a key which is not read.

    `known` are the fields not to look for.
    """
    examples = [example for example in sample if example.shape < Shape.ONLY_TIMED]
    # Where only failures have been read, the successes are among the other lines.
    good = [example for example in examples if Shape.FAILED not in example.shape]
    mappings: list[tuple[Literal["requests", "latency"], str, str | None]] = []
    has = {part for shape in {example.shape for example in good or examples} for part in shape}
    if {Shape.STATUS, Shape.LATENCY} <= has:
        return
    values = unmapped.values_by_key(examples if good else sample, lambda key: key not in taken)
    if "status" not in known and Shape.STATUS not in has:
        mapping = unmapped.status_mapping(values, of_status)
        if not mapping and examples and "error" not in known:
            mapping = unmapped.error_mapping([*values, *unused])
        mappings += [("requests", "how each request ended", mapping)]
    if "latency" not in known and Shape.LATENCY not in has:
        mappings += [("latency", "each request's duration", unmapped.latency_mapping(values))]
    for hides, meaning, mapping in mappings:
        if mapping:
            ours, _, theirs = mapping.partition("=")
            field = ours.partition("_")[0]
            fix = (
                f"add {spelled_fields({ours: theirs})}, or if it is something else map {field} to `{NO_KEY}`"
            )
            yield BlindSpot(hides, f"`{theirs}` seems to be {meaning}, but is not a name that is read", fix)


def _describe(kinds: Sequence[Kind], unlike: Kind | None = None) -> str:
    labels = sorted(
        {kind.examples[0].quoted for kind in kinds if not unlike or kind.label != unlike.label} - {""}
    )
    if labels:
        quoted = " or ".join(f'"{label}"' for label in labels[:3])
        return f"lines whose `{kinds[0].examples[0].label_key}` is {quoted}"
    own = sorted(kinds[0].keys - (unlike.keys if unlike else set()))
    return f"lines with `{own[0]}`" if own else "lines with other messages"


def _naming(kinds: Sequence[Kind]) -> str:
    labels, key = sorted({kind.examples[0].quoted for kind in kinds}), kinds[0].examples[0].label_key
    if key and all(labels):
        return spelled({key: labels})
    return spelled({common: ["*"]}) if (common := _common_key(kinds)) else _ANY_WHERE


def _common_key(kinds: Sequence[Kind]) -> str | None:
    examples = [example for kind in kinds for example in kind.examples]
    return next((key for key in examples[0].values if all(key in one.values for one in examples)), None)
