"""Recording what went wrong while reading. Nothing passed here may quote the input's values."""

import re
from collections.abc import Iterable

from inferslo.collector.contract import Decoded, Notice, Rejection

SAMPLES = 5
"""How many rejections are kept for each reason."""

UNSETTLED = "unsettled"
"""The kind of a notice that makes a command refuse the log, since its counts may be wrong."""

_MAX_NOTICES = 50
_PLAIN_KEY = re.compile(r"[A-Za-z_@][\w.@()\[\]-]{0,39}(?: [\w()\[\]]{1,12}){0,2}")


def reject(out: Decoded, line: int, reason: str, message: str) -> None:
    out.rejected[reason] += 1
    if out.rejected[reason] <= SAMPLES:
        out.rejections.append(Rejection(int(line), reason, message))


def notify(out: Decoded, kind: str, message: str, count: int = 1) -> None:
    """Add a notice, or add to the count of the same one. A count of 0 adds nothing."""
    if not count:
        return
    alike = [index for index, notice in enumerate(out.notices) if notice.kind == kind]
    same = [index for index in alike if out.notices[index].message == message]
    if same or len(alike) >= _MAX_NOTICES:
        index = (same or alike)[-1]
        out.notices[index] = Notice(kind, out.notices[index].message, out.notices[index].count + int(count))
    else:
        out.notices.append(Notice(kind, message, int(count)))


def naming(keys: Iterable[str], whose: str) -> str:
    """Return a few keys in brackets, to end a message with."""
    shown = sorted(plain_keys(keys))
    return f" ({whose} keys: {', '.join(shown[:20])}{', …' * (len(shown) > 20)})" if shown else ""


def plain_keys(keys: Iterable[str]) -> list[str]:
    """Return the keys that are safe to show: those that look like names and not like content."""
    return [key for key in keys if _PLAIN_KEY.fullmatch(key)]
