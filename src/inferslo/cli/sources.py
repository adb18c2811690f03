"""Which logs a command is to read, and whether it can."""

import os
import stat
from collections.abc import Sequence

from inferslo.collector.decoder import check_reading
from inferslo.config.document import Location
from inferslo.config.schema import Config
from inferslo.config.sources import STDIN
from inferslo.errors import UsageError


def logs_or_pipe(logs: Sequence[str] | None, config: Config) -> Sequence[str]:
    """With no log named anywhere, read standard input if something was piped or redirected into it."""
    if logs or config.sources:
        return logs or ()
    try:
        mode = os.fstat(0).st_mode
    except OSError:
        return ()
    return [STDIN] if stat.S_ISFIFO(mode) or stat.S_ISREG(mode) else ()


def check_sources(config: Config) -> None:
    places: list[Location] = [("sources", index) for index in range(len(config.sources))]
    for place, reading in zip([*places, ("push",)], [*config.sources, config.push], strict=True):
        try:
            check_reading(reading)
        except UsageError as error:
            raise config.fault((*place, "format"), str(error)) from None
