"""What is valid in a configuration, but probably not what its author wants."""

from collections.abc import Iterator

from inferslo.config.schema import Config
from inferslo.slo import policy


def warnings(config: Config) -> Iterator[str]:
    for objective in config.objectives:
        yield from policy.warnings(objective)
