"""Finds the kinds of line that are counted beside a stream's requests, and the `where:` that parts them.

A line is in doubt when it is laid out unlike the requests, comes among them, and says that it is something
else. A failure alone proves nothing, since its line often has another message and fewer fields.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from inferslo.collector.columns.names import keys_named, names_for
from inferslo.collector.screening.sample import Example, Sample, Shape
from inferslo.collector.screening.where import Where
from inferslo.collector.screening.words import (
    names_a_request,
    names_a_step,
    names_other_work,
    start_of_failure,
    words_of,
)
from inferslo.config.sources import FIELDS, NOT
from inferslo.slo.matching import fits

MIN_SHARE = 0.01
"""Fewer good lines than this, as a share of the requests, move no verdict."""
_MAX_LABELS = 8
_FIELDS = Shape.LATENCY | Shape.INFERENCE | Shape.ROUTE | Shape.STATUS
_SUBJECT = Shape.INFERENCE | Shape.ROUTE
_MEASURES = Shape.LATENCY | Shape.STATUS


class Kind(Struct):
    """The examples that share a shape and a label."""

    shape: Shape
    label: str
    examples: list[Example]
    lines: float
    last_line: int

    @property
    def first_line(self) -> int:
        return self.examples[0].line

    @property
    def keys(self) -> set[str]:
        return {key for example in self.examples for key in example.values}

    def rank(self) -> tuple[object, ...]:
        """The line that tells what the caller got has a status, a duration and a route."""
        has = [part in self.shape for part in (Shape.STATUS, Shape.LATENCY, Shape.ROUTE, Shape.INFERENCE)]
        step, named = names_a_step(self.label), (names_a_request(self.label), "duration" in self.label)
        return (not step, bool(self.shape & _SUBJECT) or has[0], *has, *named, self.lines)


def kinds_of(sample: Sample) -> list[Kind]:
    groups: defaultdict[tuple[Shape, str], list[Example]] = defaultdict(list)
    good = {example.label for example in sample if Shape.FAILED not in example.shape}
    for example in sample:
        if example.label not in good and Shape.UNREAD not in example.shape:
            example = replace(example, label=start_of_failure(example.label))
        groups[example.shape, example.label].append(example)
    return [
        Kind(shape, label, examples, sum(map(sample.weight, examples)), sample.last_line[shape])
        for (shape, label), examples in groups.items()
    ]


def rivals_of(counted: Sequence[Kind], fields: set[str], min_lines: int) -> tuple[Kind, list[Kind]] | None:
    """Return the kind that is most surely the requests, and those in doubt. `fields` are the keys read."""
    good = [kind for kind in counted if Shape.FAILED not in kind.shape]
    if not good:
        return None
    total = sum(kind.lines for kind in good)
    main = max([kind for kind in good if kind.lines >= MIN_SHARE * total] or good, key=Kind.rank)
    rivals = [kind for kind in counted if _repeats(kind, main) or _is_unlike(kind, main, fields)]
    lines = sum(kind.lines for kind in rivals)
    failures = any(Shape.FAILED in kind.shape for kind in rivals)
    if lines < (min_lines if failures else max(min_lines, MIN_SHARE * total)):
        return None
    return main, rivals + [kind for kind in counted if kind not in rivals and _goes_with(kind, rivals, main)]


def parting(kept: Sequence[Kind], dropped: Sequence[Kind], measures: Sequence[str]) -> Where | None:
    """Return a condition that keeps the ones and drops the others. `measures` are keys of durations.

    Naming what to drop comes first, since it keeps the failures that the log has yet to show.
    """
    keep, drop = ([example for kind in kinds for example in kind.examples] for kinds in (kept, dropped))
    timed = [{key: ["*"]} for key in measures if _all_have(keep, key) and _none_has(drop, key)]
    only_failures = all(Shape.FAILED in kind.shape for kind in dropped)
    found: Iterable[Where] = (*(timed if only_failures else ()), *_by_label(keep, drop), *_by_key(keep, drop))
    return next(iter(found), None)


def _repeats(kind: Kind, main: Kind) -> bool:
    """Say whether its lines tell of the same requests as the main ones."""
    return kind.label != main.label and (
        any(main.label in example.same_request for example in kind.examples)
        or any(kind.label in example.same_request for example in main.examples)
    )


def _is_unlike(kind: Kind, main: Kind, fields: set[str]) -> bool:
    apart = kind.first_line > main.last_line or main.first_line > kind.last_line
    # Two layouts that do not overlap are from before and after a deploy.
    redeployed = apart and (kind.shape & _FIELDS).bit_count() > 1 and not names_a_step(kind.label)
    if kind is main or Shape.FAILED in kind.shape or redeployed:
        return False
    lacks, adds = main.shape & ~kind.shape & _FIELDS, kind.shape & ~main.shape & _FIELDS
    bare = not kind.shape & _SUBJECT
    if kind.label == main.label:
        own = kind.keys - main.keys - fields
        other = bool(own) and bool(lacks & _MEASURES or any(map(names_other_work, own)))
        return bare and bool(lacks) and (other or Shape.ROUTE | Shape.STATUS in lacks)
    # A table of metrics has a row for each, and so several for a request.
    if "metric" in kind.examples[0].label_key.lower():
        return True
    if names_a_step(kind.label) and not names_a_step(main.label):
        return True
    unnamed = names_a_request(main.label) and not names_a_request(kind.label)
    if kind.examples[0].is_message:
        return bool(lacks or adds) or (unnamed and Shape.INFERENCE not in kind.shape)
    return bool(lacks and (bare or adds)) or (bare and unnamed)


def _goes_with(kind: Kind, rivals: Sequence[Kind], main: Kind) -> bool:
    """Say whether these are a rival's own failures, such as "rerank failed" beside "rerank done"."""
    if Shape.FAILED not in kind.shape:
        return kind.label != main.label and kind.label in {rival.label for rival in rivals}
    if kind.label == main.label:
        own = {key for rival in rivals if rival.label == main.label for key in rival.keys - main.keys}
        return not kind.shape & _SUBJECT and bool(own & kind.keys)
    first = words_of(kind.label)[:1]
    starts = [words_of(rival.label)[:1] for rival in rivals] if first != words_of(main.label)[:1] else []
    return first in starts or any(kind.label == rival.label for rival in rivals)


def _by_label(keep: Sequence[Example], drop: Sequence[Example]) -> Iterator[Where]:
    kept, dropped = ({example.label for example in examples} for examples in (keep, drop))
    key, *more = {example.label_key for example in drop}
    if more or "" in dropped or kept & dropped:
        return
    patterns = sorted({example.quoted for example in drop})
    one_kind = len(kept) == 1 and "" not in kept and not keep[0].is_message and keep[0].label_key == key
    if one_kind and not any(fits(label, keep[0].quoted) for label in dropped):
        yield {key: [keep[0].quoted]}
    elif len(patterns) <= _MAX_LABELS and not any(fits(label, one) for label in kept for one in patterns):
        yield {key: [NOT + pattern for pattern in patterns]}


def _by_key(keep: Sequence[Example], drop: Sequence[Example]) -> Iterator[Where]:
    yield from ({key: [f"{NOT}*"]} for key in drop[0].values if _all_have(drop, key) and _none_has(keep, key))
    yield from ({key: ["*"]} for key in keep[0].values if _all_have(keep, key) and _none_has(drop, key))
    own = {next((key for key in example.values if _none_has(keep, key)), "") for example in drop}
    if "" not in own and len(own) <= _MAX_LABELS:
        yield {key: [f"{NOT}*"] for key in sorted(own)}


def _all_have(examples: Sequence[Example], key: str) -> bool:
    return all(key in example.values for example in examples)


def _none_has(examples: Sequence[Example], key: str) -> bool:
    """`where:` takes a key in any spelling, and a field's name for each of that field's keys."""
    keys = {other for example in examples for other in example.values}
    return not keys_named(key, keys) and not (key in FIELDS and key in names_for(()).resolve(keys))
