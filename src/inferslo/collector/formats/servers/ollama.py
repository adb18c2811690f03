"""Ollama's access lines, which the Gin framework writes."""

from inferslo.collector.formats.base import Format
from inferslo.collector.formats.servers.common import ACCESS_LOG, FROM_THE_CLIENT, Columns
from inferslo.collector.formats.servers.llama_server import LlamaServer
from inferslo.collector.formats.servers.text import TextFormat
from inferslo.collector.formats.servers.text_columns import in_seconds
from inferslo.records import BlindSpot

_ACCESS = (
    r"\[GIN\] (?P<ts>\d{4}/\d\d/\d\d - \d\d:\d\d:\d\d) \| ++(?P<status>\d{3}) ++\|"
    r" ++(?P<latency_s>\d\S*+) ++\|[^|]*+\| ++"
)
_OWN = r"time=\S++ level=[A-Z]++ source="
_RUNNER = r"(?<![IWED\]] )(?:slot ++\S++ id ++\d++ \| task |srv  [ \w()]{12}: )"
"""From 0.30 it copies llama-server's lines, less times and levels. They miss its queue and refusals."""


class Ollama(TextFormat):
    name = "ollama"
    markers = (b"[GIN] ", b".go:", b"slot ", b"srv  ")
    pattern = rf'{_ACCESS}POST ++"(?P<route>[^"?]*+)[^"]*+"'
    time_format = "%Y/%m/%d - %H:%M:%S"
    local_times = True
    # Its other lines are logfmt, and some have a `status` or a `duration` that is no request's.
    signs = (
        rf'{_ACCESS}[A-Z]++ ++"[^"]*+"|{_OWN}(?:(?:sched|ggml|gpu|llama_server)\.go:\d++ msg='
        r'|\w++\.go:\d++ msg="?(?:server config" env="map\[.*OLLAMA_'
        r'|[^"]{0,80}(?:llama (?:runner|server)|server to become avail)))'
    )
    damaged = r"\[GIN\] "
    banner = rf"Couldn't find '.*ollama|\[GIN-debug\] |{_OWN}\w++\.go:\d++ msg="
    embedded = _RUNNER
    origins = {"ts": "the [GIN] line's time", "status": "its HTTP status", "latency": "its duration"}
    origins |= {"route": "its path"}
    blind_spots = (
        BlindSpot(
            "some_failures",
            "Ollama logs 200 for a stream that broke or was cancelled and for a prompt that it cut, and 500 "
            "for any other cancelled request",
            FROM_THE_CLIENT,
        ),
        *ACCESS_LOG[1:],
    )

    def replaces(self, other: Format) -> bool:
        return isinstance(other, LlamaServer) and other.may_be_embedded

    def refine(self, columns: Columns) -> None:
        columns["latency_s"] = in_seconds(columns["latency_s"])
