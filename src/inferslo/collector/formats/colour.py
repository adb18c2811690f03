"""Taking out the colours of a log that was meant for a terminal."""

import re

import numpy as np

from inferslo.collector.framing.lines import Lines

_COLOUR = re.compile(r"\x1b\[[\d;]*+m")
_COLOUR_BYTES = re.compile(_COLOUR.pattern.encode(), re.ASCII)
_LARGEST_BLOCK = 4 * 2**20


def without_colour(text: str) -> str:
    return _COLOUR.sub("", text) if "\x1b" in text else text


def plain_bytes(lines: Lines) -> bytes:
    """Return the block without colours, which a very large one keeps."""
    data = lines.data
    if b"\x1b" in data and len(data) < _LARGEST_BLOCK:
        data = _without_styles(data)
        return _COLOUR_BYTES.sub(b"", data) if b"\x1b" in data else data
    return data


def plain_text(lines: Lines) -> str:
    return without_colour(plain_bytes(lines).decode(errors="replace"))


def plain_texts(lines: Lines) -> list[str]:
    return plain_text(lines).split("\n")[:-1] if b"\x1b" in lines.data else lines.texts


def _without_styles(data: bytes) -> bytes:
    """Remove the one-digit codes all at once. TGI writes dozens on a line, too many to take one by one."""
    cells = np.frombuffer(data, dtype=np.uint8)
    starts = np.flatnonzero(cells[:-3] == 0x1B)
    is_digit = cells[starts + 2] - np.uint8(ord("0")) < 10
    starts = starts[(cells[starts + 1] == ord("[")) & is_digit & (cells[starts + 3] == ord("m"))]
    keep = np.ones(len(cells), dtype=np.bool_)
    for offset in range(4):
        keep[starts + offset] = False
    return cells[keep].tobytes()
