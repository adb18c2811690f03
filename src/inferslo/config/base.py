"""The value types that configuration sections are made of. Their errors say how to write the value."""

import difflib
import re
from collections.abc import Callable, Iterable
from fractions import Fraction
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationInfo

from inferslo.records import Outcome
from inferslo.units import MINUTE, parse_duration, parse_size


class Section(BaseModel):
    """A mapping in the configuration file. An unknown key is an error, as it is usually a typo."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, hide_input_in_errors=True, defer_build=True
    )


class FaultInsideError(ValueError):
    """A validator's finding that belongs on a line further inside the value it checked."""

    def __init__(self, message: str, *location: str | int) -> None:
        super().__init__(message)
        self.location = location


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return advice for a word that is not among the choices."""
    choices = list(choices)
    close = difflib.get_close_matches(word.lower(), choices, n=1)
    return f"did you mean {close[0]}?" if close else f"use one of: {', '.join(choices)}"


def one_of(what: str, choices: tuple[str, ...]) -> Callable[[object], object]:
    """Return a validator that refuses any other word, and suggests one."""

    def check(word: object) -> object:
        if word not in choices:
            raise ValueError(f"{word} is not {what}; {suggest(str(word), choices)}")
        return word

    return check


def as_list(value: object) -> object:
    """Let one value stand for a list of one."""
    return value if isinstance(value, list | tuple) else [value]


def _duration(value: object) -> float:
    if str(value).replace(".", "", 1).isdigit():
        raise ValueError(f"{value} has no unit; write {value}s, {value}ms or {value}d, for example")
    return parse_duration(str(value))


def _whole_minutes(seconds: float) -> float:
    if seconds < MINUTE or seconds % MINUTE:
        raise ValueError("counts are kept by the minute; write a whole number of minutes, such as 5m or 1h")
    return seconds


def _share(value: object) -> float:
    text = str(value).strip().replace(",", ".")
    try:
        if re.search(r"[eE][+-]?[\d_]{4}", text):  # Fraction would work out every digit.
            raise ValueError(text)
        share = Fraction(text.removesuffix("%").strip()) / (100 if text.endswith("%") else 1)
    except (ValueError, ZeroDivisionError):
        raise ValueError("write a percentage such as 99.9%, or a ratio such as 0.999") from None
    if 1 < share <= 100 and not text.endswith("%"):
        raise ValueError(f"{text} is more than a ratio can be; write {text}% if you mean a percentage")
    if not 0 < share <= 1:
        raise ValueError("must be above 0% and at most 100%")
    if share < 1e-9:
        raise ValueError("is too near 0%; write at least 0.0000001%")
    return float(share)


def _timezone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        known = {zone.lower(): zone for zone in available_timezones()}
        if name.lower() in known:
            return known[name.lower()]
        close = difflib.get_close_matches(name.lower(), known, n=1)
        example = known[close[0]] if close else "Europe/Berlin"
        raise ValueError(f"{name} is not a time zone; use an IANA name such as {example}") from None
    return name


def _outcome(value: object) -> Outcome:
    if isinstance(value, Outcome):
        return value
    word = str(value).strip()
    if word.upper() not in Outcome.__members__:
        raise ValueError(f"{word} is not an outcome; {suggest(word, (o.word for o in Outcome))}")
    return Outcome[word.upper()]


def http_url(url: str) -> str:
    # The value is not echoed: a URL may hold a credential.
    advice = "write a URL that starts with http:// or https://, such as http://localhost:9093"
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        raise ValueError(advice) from None
    if not usable or not url.isprintable() or " " in url:
        raise ValueError(advice)
    return url


def split_address(address: str) -> tuple[str, int]:
    """Return the host and port of `HOST:PORT`. Without a host it is loopback."""
    host, _, port = address.rpartition(":")
    if not (port.isascii() and port.isdigit()) or int(port) > 65535:
        raise ValueError("write HOST:PORT, such as 127.0.0.1:9821")
    return host.strip("[]") or "127.0.0.1", int(port)


def _address(address: str) -> str:
    split_address(address)
    return address


def resolve_path(path: str, info: ValidationInfo) -> str:
    """Anchor a relative path at the configuration file's folder, or else the working directory."""
    if not path:
        raise ValueError("is empty; write a path")
    file: Path | None = (info.context or {}).get("file")
    folder = file.absolute().parent if file else Path.cwd()
    if "\0" in path:
        raise ValueError(r"holds a NUL character; write it in single quotes, where \0 is not one")
    try:
        return str(folder / Path(path).expanduser())
    except RuntimeError:
        raise ValueError("starts with a home folder that is not known here; write the whole path") from None


Seconds = Annotated[float, BeforeValidator(_duration)]
WholeMinutes = Annotated[Seconds, AfterValidator(_whole_minutes)]
"""Seconds that make whole minutes."""
Bytes = Annotated[int, BeforeValidator(lambda value: parse_size(str(value)))]
Share = Annotated[float, BeforeValidator(_share)]
TimeZone = Annotated[str, AfterValidator(_timezone)]
OutcomeWord = Annotated[Outcome, BeforeValidator(_outcome)]
HttpUrl = Annotated[str, AfterValidator(http_url)]
Address = Annotated[str, AfterValidator(_address)]
FilePath = Annotated[str, AfterValidator(resolve_path)]
