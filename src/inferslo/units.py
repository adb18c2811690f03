"""Durations, sizes, shares, instants and names, as people write and read them."""

import math
import re
from datetime import UTC, datetime
from fractions import Fraction

MINUTE = 60
HOUR = 3_600
DAY = 86_400
DAY_MINUTES = DAY // MINUTE

_SECONDS_PER_UNIT = {
    "ns": Fraction(1, 10**9),
    "us": Fraction(1, 10**6),
    "µs": Fraction(1, 10**6),
    "μs": Fraction(1, 10**6),
    "ms": Fraction(1, 1000),
    "s": Fraction(1),
    "sec": Fraction(1),
    "m": Fraction(MINUTE),
    "min": Fraction(MINUTE),
    "h": Fraction(HOUR),
    "d": Fraction(DAY),
    "w": Fraction(7 * DAY),
}
_DURATION_PART = re.compile(r"(\d{1,20}(?:\.\d{1,20})?|\.\d{1,20})\s*([a-zµμ]+)\s*")
_SIZE = re.compile(r"(\d{1,15})\s*(?:([kmg])(i?))?b?")


def parse_duration(text: str) -> float:
    """Return the seconds in text such as `800ms`, `2.4 s` or `1h30m`. A bare number is refused."""
    rest, position, seconds = text.strip().lower(), 0, Fraction(0)
    while position < len(rest) or position == 0:
        part = _DURATION_PART.match(rest, position)
        if part is None or part[2] not in _SECONDS_PER_UNIT:
            raise ValueError("write a duration with its unit, such as 800ms, 3s, 5m, 6h or 30d")
        seconds += Fraction(part[1]) * _SECONDS_PER_UNIT[part[2]]
        position = part.end()
    return float(seconds)


def parse_size(text: str) -> int:
    """Return the bytes in text such as `16MiB`, `500kB` or `4096`."""
    size = _SIZE.fullmatch(text.strip().lower())
    if size is None:
        raise ValueError("write a size such as 65536, 512KiB or 16MiB")
    power = "_kmg".index(size[2] or "_")
    return int(int(size[1]) * (1024 if size[3] else 1000) ** power)


def format_window(seconds: float) -> str:
    """Spell a span exactly, as Prometheus and the configuration do: `5m`, `90m`, `3d`, `800ms`."""
    for unit, size in (("d", DAY), ("h", HOUR), ("m", MINUTE)):
        if seconds >= size and seconds % size == 0:
            return f"{int(seconds // size)}{unit}"
    return f"{seconds * 1000:g}ms" if 0 < seconds < 1 else f"{seconds:g}s"


def format_duration(seconds: float) -> str:
    """Spell a measured duration for reading: `31 ms`, `2.4 s`, `12 min`, `6.1 days`."""
    for unit, size, least in (("days", DAY, 2 * DAY), ("h", HOUR, 2 * HOUR), ("min", MINUTE, 4 * MINUTE)):
        if seconds >= least:
            return f"{seconds / size:.1f}".removesuffix(".0") + f" {unit}"
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"


def format_share(share: float, digits: int = 2) -> str:
    """Spell a share as a percentage, adding digits so that it never rounds to 0% or 100%."""
    while digits < 9 and round(share * 100, digits) in (0, 100) and round(share, 12) not in (0, 1):
        digits += 1
    text = f"{round(share * 100, digits) + 0.0:,.{digits}f}"
    return (text.rstrip("0").rstrip(".") if "." in text else text) + "%"


def format_count(count: int, noun: str) -> str:
    """Spell a count with its noun: `1 line`, `1,200 lines`."""
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def format_usd(usd: float) -> str:
    """Spell dollars to the cent, or to two digits where cents are too coarse: `$1,204.50`, `$0.0042`."""
    size = abs(usd)
    digits = 2 if size >= 0.1 or size == 0 else min(1 - math.floor(math.log10(size)), 9)
    text = f"{size:,.{digits}f}"
    return f"{'-' if usd < 0 else ''}${text.removesuffix('0') if digits > 2 else text}"


def format_amount(amount: float) -> str:
    """Spell a large number to three digits: `950`, `12.5k`, `1.2M`."""
    amount = float(f"{amount:.3g}")
    for suffix, size in (("T", 10**12), ("B", 10**9), ("M", 10**6), ("k", 10**3)):
        if abs(amount) >= size:
            return f"{amount / size:,g}{suffix}"
    return f"{amount:g}"


def rfc3339(timestamp: float) -> str:
    """Spell epoch seconds in UTC, with milliseconds only when there are some."""
    moment = datetime.fromtimestamp(timestamp, UTC)
    spec = "milliseconds" if moment.microsecond >= 1000 else "seconds"
    return moment.isoformat(timespec=spec).replace("+00:00", "Z")


def printable(text: str) -> str:
    """Spell out control characters, so that a route's name cannot steer a terminal or forge a log line."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
