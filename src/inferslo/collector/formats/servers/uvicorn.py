"""The access lines of uvicorn, and of vLLM and KServe, which run on it. They give availability alone."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from inferslo.collector.columns.builder import Builder
from inferslo.collector.formats.base import Format
from inferslo.collector.formats.colour import without_colour
from inferslo.collector.formats.servers.common import Columns
from inferslo.collector.formats.servers.text import REQUEST, TextFormat, after_prefix
from inferslo.collector.framing.lines import Lines
from inferslo.records import BlindSpot

_MIDDLEWARE = "add the inferslo.instrument middleware, which writes a line for each request"
_STARTED = b"Started server process"
_VLLM = (
    r"(?:INFO|WARNING|ERROR|DEBUG) \d\d-\d\d \d\d:\d\d:\d\d \[?[\w/]++\.py:\d++\]"
    r'|\(APIServer pid=\d++\) (?!\{")'
)
_KSERVE = r"\d (?:uvicorn\.access INFO: |kserve(?:\.trace| INFO) )"


class Uvicorn(TextFormat):
    name = "uvicorn"
    markers: ClassVar[Sequence[bytes]] = (b"INFO",)
    yields = shares_stream = True
    pattern = (
        r"(?:(?P<ts>\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d++)?(?:Z|[+-]\d\d:?\d\d)?)[^\n\"'{]{0,100}?)?"
        rf"INFO: ++\S++ (?:\d++ )?- {REQUEST} (?P<status>\d{{3}})"
    )
    local_times = True
    signs = r"INFO: ++(?:Started server process|Uvicorn running)"
    origins = {"ts": "the line's time", "route": "the access line's path", "status": "its HTTP status"}
    blind_spots = (
        BlindSpot(
            "some_failures",
            "an access line is written when its response starts, so a stream that breaks or hangs shows as "
            "200, and a call that is never answered leaves no line",
            _MIDDLEWARE,
        ),
        BlindSpot("latency", "uvicorn's access lines have no duration", _MIDDLEWARE),
        BlindSpot("ttft", "uvicorn's access lines have no time to first token", _MIDDLEWARE),
        BlindSpot("queue_wait", "uvicorn's access lines have no queue wait", _MIDDLEWARE),
        BlindSpot("tokens", "uvicorn's access lines have no token counts", _MIDDLEWARE),
    )

    def restarts(self, lines: Lines) -> Sequence[int]:
        return np.flatnonzero(lines.holding([_STARTED])).tolist()

    def refine(self, columns: Columns) -> None:
        # It logs the path as it was sent, and KServe's clients escape the colon of `:predict`.
        if "%3A" in "".join(filter(None, routes := columns.get("route", ()))):
            columns["route"] = [route and route.replace("%3A", ":") for route in routes]


class _OnUvicorn(Uvicorn):
    """A server whose own lines tell it from any other application."""

    proof: ClassVar[str]

    @classmethod
    def detect(cls, line: str, builder: Builder) -> bool:
        return after_prefix(cls.proof).match(without_colour(line)) is not None

    def replaces(self, other: Format) -> bool:
        return type(other) is Uvicorn


class Vllm(_OnUvicorn):
    name = "vllm"
    markers = (b"INFO", b".py:", b"(APIServer pid=")
    proof = _VLLM
    signs = f"{Uvicorn.signs}|{_VLLM}"


class KServe(_OnUvicorn):
    name = "kserve"
    markers = (b"INFO", b" kserve")
    proof = _KSERVE
    signs = f"{Uvicorn.signs}|{_KSERVE}"
