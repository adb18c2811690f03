"""The blind spots that the fleet's agents export at the end of a report, each for its own window."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from msgspec import ValidationError, convert

from inferslo.catalogue import Spec
from inferslo.catalogue.objectives import BLIND, BLIND_SPOTS
from inferslo.exporters.promql import select
from inferslo.fleet.report.growth import Fleet, Key
from inferslo.records import BlindSpot
from inferslo.slo.blind_spots import Unseen
from inferslo.slo.objective import Objective


def unseen(fleet: Fleet) -> list[Unseen]:
    requests: Counter[tuple[str, BlindSpot]] = Counter()
    for _, one in _read(fleet, BLIND_SPOTS, ()):
        requests[one.source, one.spot] += one.requests
    return [Unseen(*key, count) for key, count in requests.most_common()]


def unseen_by_group(fleet: Fleet, objective: Objective) -> dict[Key, list[Unseen]]:
    found = defaultdict(list)
    for group, one in _read(fleet, BLIND, objective.group_by, objective=objective.name):
        found[group].append(one)
    return found


def _read(fleet: Fleet, spec: Spec, by: Key, **labels: str) -> Iterator[tuple[Key, Unseen]]:
    for point in fleet.server.query(select(spec.name, *fleet.scope, **labels), fleet.at):
        try:
            spot = convert(point.labels, BlindSpot)
        except ValidationError:  # A kind of blind spot that only a newer agent knows.
            continue
        source = point.labels.get("exported_source") or point.labels.get("source", "")
        yield tuple(point.labels.get(name, "") for name in by), Unseen(source, spot, round(point.value))
