"""Ollama's access lines, which the Gin framework writes."""

import re
from collections.abc import Sequence
from typing import Any

from inferslo.collector.columns.builder import Builder
from inferslo.collector.contract import Decoded
from inferslo.collector.formats.colour import plain_texts, without_colour
from inferslo.collector.formats.servers.common import FROM_THE_CLIENT, ServerFormat
from inferslo.collector.formats.servers.housekeeping import is_housekeeping
from inferslo.collector.framing.lines import Lines

_ACCESS = re.compile(
    r"\[GIN\] (\d{4}/\d\d/\d\d - \d\d:\d\d:\d\d) \| ++(\d{3}) ++\| ++(\d\S*+) ++\|[^|]*+\| ++([A-Z]++) ++"
    r'"([^"?]*+)[^"]*+"'
)
# Its other lines are logfmt, and some have a `status` or a `duration` that is no request's.
_OWN = re.compile(
    r'time=\S++ level=[A-Z]++ source=(?:(?:sched|ggml|gpu)\.go:\d++ msg=|\w++\.go:\d++ msg="?'
    r'(?:server config" env="map\[.*OLLAMA_|[^"]{0,80}(?:llama (?:runner|server)|server to become avail)))'
)
_BANNER = re.compile(r"Couldn't find '.*ollama|time=\S++ level=[A-Z]++ source=\w++\.go:\d++ msg=")
_CANCELS = (
    "Ollama logs a cancelled request as 500, or as 200 if it streamed, so some of these errors may be "
    f"cancels; to tell them apart, {FROM_THE_CLIENT}"
)


class Ollama(ServerFormat):
    name = "ollama"
    notes = (
        f"Ollama logs no model, tokens, queue wait or TTFT. For those, {FROM_THE_CLIENT}.",
        "A cancelled request shows as 500, or as 200 if it streamed. So does a stream that broke.",
        "A prompt that is too long is cut and shows as 200.",
    )
    columns = ("ts", "status", "latency", "route")
    origins = {  # noqa: RUF012
        "ts": "the [GIN] line's time",
        "status": "its HTTP status",
        "latency": "its duration",
        "route": "its path",
    }
    local_times = True

    @classmethod
    def detect(cls, line: str, builder: Builder) -> bool:
        return bool(_ACCESS.match(without_colour(line)) or _OWN.match(line))

    @classmethod
    def is_banner(cls, line: str) -> bool:
        return _BANNER.match(line) is not None

    def read(self, lines: Lines, out: Decoded) -> None:
        rows, damaged = [], []
        for index, text in enumerate(plain_texts(lines)):
            if found := _ACCESS.match(text):
                time, status, latency, method, path = found.groups()
                if method == "POST" and not is_housekeeping(method, path):
                    rows.append((index, time, status, latency, path))
            elif text.startswith("[GIN] "):
                damaged.append(index)
        self.warn(out, _CANCELS, [row[2] for row in rows].count("500"))
        self.deliver(rows, lines, out, damaged)

    def refine(self, columns: dict[str, Sequence[Any]]) -> None:
        columns["ts"] = "\n".join(columns["ts"]).replace(" - ", " ").replace("/", "-").split("\n")
