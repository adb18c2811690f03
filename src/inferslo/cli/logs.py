"""Reads the logs that a command was given."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from inferslo.cli.output import progress, tell
from inferslo.cli.sources import check_sources
from inferslo.collector.decoder import decoders
from inferslo.collector.files import BLOCK_BYTES, find_logs
from inferslo.collector.findings import UNSETTLED
from inferslo.config.schema import Config
from inferslo.errors import UsageError
from inferslo.ledger import database
from inferslo.ledger.store import Ledger
from inferslo.offline import Offline
from inferslo.offline.gpu_history import GpuHistory
from inferslo.reports.time_arguments import TimeArguments
from inferslo.units import format_count

_MAX_SHOWN = 10


def read_gpu_csv(paths: Sequence[Path] | None, config: Config) -> GpuHistory | None:
    if not paths:
        return None
    history = GpuHistory(paths, config)
    for notice in history.notices():
        tell("notice", notice)
    return history


@contextmanager
def read_logs(
    config: Config,
    asked: TimeArguments | None = None,
    block_bytes: int = BLOCK_BYTES,
    *,
    sampling: bool = False,
) -> Iterator[Offline]:
    """Read every source to its end, and say what was wrong. Logs without a request are an error."""
    check_sources(config)
    files = find_logs(config.sources)
    make_decoder, doubts = decoders(config.limits), list[str]()
    with database.temporary() as db:
        ledger = Ledger(db)
        offline = Offline(config, ledger, time.time(), asked, sampling=sampling)
        with progress(sum(file.size_bytes for file in files)) as advance, ledger.transaction():
            for file in files:
                for decoded in file.decode(make_decoder(file.source, None), block_bytes, advance):
                    offline.add(file.name, decoded, file.source.path)
                    doubts += [
                        f"{file.name}: {one.message}" for one in decoded.notices if one.kind == UNSETTLED
                    ]
            offline.finish()
        findings = list(offline.findings())
        if doubts:
            # A duration's unit is asked for as well, so that one more run is enough.
            told = any("no unit" in doubt for doubt in doubts)
            rejections = [finding for finding in findings if "no unit" in finding and not told]
            raise UsageError("\n".join([*rejections[:_MAX_SHOWN], *doubts[:_MAX_SHOWN]]))
        if files and not offline.requests:
            names = files[0].name if len(files) == 1 else format_count(len(files), "file")
            why = (
                f"its {format_count(offline.ignored, 'line')} tell of other things"
                if offline.ignored
                else "it is empty"
            )
            advice = "" if findings else f": {why}; name a log with one line for each request"
            raise UsageError("\n".join([*findings, f"{names}: no request could be read{advice}"]))
        for finding in findings:
            tell("notice", finding)
        yield offline
