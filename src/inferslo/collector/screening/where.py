"""A source's `where:`, which says by their values which lines are requests."""

import shlex
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import yaml

from inferslo.collector.columns.names import keys_named
from inferslo.collector.screening.block import Block
from inferslo.config.sources import NOT
from inferslo.records import FLAGS, LABELS, LabelColumn, Mask
from inferslo.slo.matching import fits

Where = Mapping[str, Sequence[str]]


def chosen(where: Where, block: Block, labels: Mapping[str, LabelColumn]) -> Mask:
    """Return the rows that meet every condition."""
    rows = ~block.none()
    for key, patterns in where.items():
        wanted, unwanted = _split(patterns)
        if wanted:
            rows &= _fitting(key, wanted, block, labels, rows)
        if unwanted:
            rows &= ~_fitting(key, unwanted, block, labels, rows)
    return rows


def meets(text: str, patterns: Sequence[str]) -> bool:
    """Say whether one value meets a key's condition."""
    wanted, unwanted = _split(patterns)
    return (not wanted or _fits(wanted, text)) and not _fits(unwanted, text)


def spelled(where: Where) -> str:
    """Return the conditions as flags, and as the setting."""
    flags = [
        f"{key}!={pattern[1:]}" if pattern.startswith(NOT) else f"{key}={pattern}"
        for key, patterns in where.items()
        for pattern in patterns
    ]
    short = {key: patterns[0] if len(patterns) == 1 else list(patterns) for key, patterns in where.items()}
    setting = yaml.safe_dump(short, default_flow_style=True, width=1000, allow_unicode=True).strip()
    return " ".join(f"--where {shlex.quote(flag)}" for flag in flags) + f" (`where: {setting}` on the source)"


def _split(patterns: Sequence[str]) -> tuple[list[str], list[str]]:
    wanted = [pattern for pattern in patterns if not pattern.startswith(NOT)]
    return wanted, [pattern[1:] for pattern in patterns if pattern.startswith(NOT)]


def _fitting(
    key: str, patterns: Sequence[str], block: Block, labels: Mapping[str, LabelColumn], among: Mask
) -> Mask:
    """A label is compared as reports show it. Any other key is the log's own, or else a field's name."""
    if key in LABELS + FLAGS:
        column = labels.get(key) or LabelColumn.constant("", block.rows)
        return np.array([_fits(patterns, text) for text in column.values])[column.codes]
    keys = [*keys_named(key, block.columns), *block.keys(key)]
    if "*" in patterns:
        return block.filled(keys)
    found = block.says(keys, partial(_fits, [pattern for pattern in patterns if pattern]), among)
    return found | ~block.filled(keys) if "" in patterns else found


def _fits(patterns: Sequence[str], text: str) -> bool:
    if text.lower() in ("true", "false"):
        text, patterns = text.lower(), [pattern.lower() for pattern in patterns]
    return any(fits(text, pattern) for pattern in patterns) if text else "" in patterns
