"""Turns a log into steps that replay its arrivals and token counts."""

from collections.abc import Callable, Sequence

import numpy as np

from inferslo.collector.decoder import decoders
from inferslo.collector.files import find_logs
from inferslo.collector.findings import UNSETTLED
from inferslo.config.schema import Config
from inferslo.errors import UsageError
from inferslo.planning.loadtest.steps import Arrival, Bounds, Size, Step
from inferslo.records import Floats
from inferslo.units import format_count

MAX_TOKENS = 2_000_000
"""In one prompt or reply."""


def read_trace(config: Config, size: Size, notify: Callable[[str], None]) -> Floats:
    """Return a row of offset, input and output tokens for each request, in order of arrival."""
    parts, rejected, make_decoder = [np.zeros((0, 3))], 0, decoders(config.limits)
    for file in find_logs(config.sources):
        for decoded in file.decode(make_decoder(file.source, None)):
            rejected += decoded.rejected.total()
            for notice in decoded.notices:
                if notice.kind in ("damaged_archive", UNSETTLED):
                    notify(f"{file.name}: {notice.message}")
            for batch in decoded.batches:
                # A line's time is when its request ended.
                arrived = batch.ts - np.nan_to_num(batch.latency_seconds)
                parts.append(np.column_stack((arrived, batch.input_tokens, batch.output_tokens)))
    read = np.concatenate(parts)
    rows = read[~np.isnan(read[:, 0])]
    if not len(rows):
        raise UsageError("--trace: it has no request with a time; see what is read with `inferslo inspect`")
    if left_out := rejected + len(read) - len(rows):
        notify(f"the trace is replayed without {format_count(left_out, 'line')}, unreadable or with no time")
    rows = rows[np.argsort(rows[:, 0], kind="stable")]
    rows[:, 0] -= rows[0, 0]
    unknown = np.isnan(rows[:, 1:])
    if any(size) and (count := int(unknown.any(axis=1).sum())):
        notify(
            f"--input-tokens and --output-tokens fill in for {format_count(count, 'request')} of the trace"
        )
    sizes = np.clip(np.where(unknown, size, rows[:, 1:]), 1, MAX_TOKENS)
    rows[:, 1:] = sizes if any(size) else 0
    return rows


def trace_steps(rows: Floats, speeds: Sequence[float], seconds: float | None, bounds: Bounds) -> list[Step]:
    """Each step starts at the trace's first request. Without `seconds`, it runs to the last."""
    parts = [rows if seconds is None else rows[rows[:, 0] < seconds * speed] for speed in speeds]
    bounds.check(sum(map(len, parts)), sum(part[:, 1:].sum() for part in parts))
    # Allow for a gap after the last request too, or a short trace's rate would read high.
    span = float(rows[-1, 0]) * len(rows) / max(len(rows) - 1, 1) or 1.0
    steps = []
    for speed, part in zip(speeds, parts, strict=True):
        arrivals = [Arrival(at / speed, Size(int(read), int(written))) for at, read, written in part.tolist()]
        steps.append(Step(seconds=min(span / speed, seconds or np.inf), speed=speed, arrivals=arrivals))
    return steps
