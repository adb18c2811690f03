"""Who sends what: Poisson arrivals, with token sizes from a distribution or a list."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from inferslo.cli.demo.simulation.incidents import Incident
from inferslo.cli.demo.simulation.jobs import Job
from inferslo.records import LABELS, Floats

_MAX_INPUT_TOKENS = 128_000


@dataclass(frozen=True, slots=True)
class Sizes:
    """Log-normal token counts with these medians."""

    input_tokens: float = 600
    output_tokens: float = 100
    input_spread: float = 0.5
    output_spread: float = 0.5
    most_output_tokens: int = 4_096

    def draw(self, chance: np.random.Generator, count: int) -> tuple[Floats, Floats]:
        inputs = self.input_tokens * chance.lognormal(0, self.input_spread, count)
        outputs = self.output_tokens * chance.lognormal(0, self.output_spread, count)
        return inputs, np.minimum(outputs, self.most_output_tokens)


@dataclass(frozen=True, slots=True, eq=False)
class ListedSizes:
    """Pairs of token counts, drawn at random from a real trace."""

    input_tokens: Floats
    output_tokens: Floats

    def draw(self, chance: np.random.Generator, count: int) -> tuple[Floats, Floats]:
        rows = chance.integers(len(self.input_tokens), size=count)
        return self.input_tokens[rows], self.output_tokens[rows]


@dataclass(frozen=True, slots=True)
class Traffic:
    """One kind of request. It goes to the first server with its model and provider; empty matches any."""

    per_second: float
    sizes: Sizes | ListedSizes = field(default_factory=Sizes)
    route: str = "/chat"
    model: str = ""
    provider: str = ""
    tenant: str = ""
    priority: str = ""

    @property
    def labels(self) -> dict[str, str]:
        return {name: getattr(self, name) for name in LABELS}


class Arrivals:
    def __init__(self, traffic: Sequence[Traffic], incidents: Sequence[Incident], seed: int) -> None:
        self._traffic, self._incidents = traffic, incidents
        self._labels = [kind.labels for kind in traffic]
        self._chance = np.random.default_rng(seed)
        self._count = 0

    def between(self, start: float, stop: float) -> list[Job]:
        """Return the arrivals, in order, of a span in which no incident starts or ends."""
        columns = np.hstack([self._draw(index, start, stop) for index in range(len(self._traffic))])
        times, luck, *whole = columns[:, np.argsort(columns[0])]
        inputs, outputs, kinds = (column.astype(np.int64).tolist() for column in whole)
        numbers = range(self._count, self._count + len(times))
        self._count = numbers.stop
        labels = [self._labels[kind] for kind in kinds]
        return list(map(Job, times.tolist(), inputs, outputs, labels, kinds, numbers, luck.tolist()))

    def _draw(self, index: int, start: float, stop: float) -> Floats:
        kind, chance = self._traffic[index], self._chance
        active = [
            incident
            for incident in self._incidents
            if incident.start <= start < incident.end and incident.strikes(self._labels[index])
        ]
        surge = np.prod([incident.strength for incident in active if incident.cause == "queueing"])
        count = int(chance.poisson(kind.per_second * surge * (stop - start)))
        inputs, outputs = kind.sizes.draw(chance, count)
        for incident in active:
            if incident.cause == "long_prompts":
                inputs = np.where(chance.random(count) < incident.share, inputs * incident.strength, inputs)
        sizes = np.clip(inputs.round(), 1, _MAX_INPUT_TOKENS), np.maximum(outputs.round(), 1)
        return np.array([chance.uniform(start, stop, count), chance.random(count), *sizes, [index] * count])
