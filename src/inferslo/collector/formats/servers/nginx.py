"""nginx's `combined` access log, with `$request_time` anywhere after it, and ingress-nginx's default."""

import re
from collections.abc import Sequence
from typing import Any

from inferslo.collector.columns.builder import Builder
from inferslo.collector.contract import Decoded
from inferslo.collector.formats.colour import plain_texts
from inferslo.collector.formats.servers.common import FROM_THE_CLIENT, Row, ServerFormat
from inferslo.collector.formats.servers.housekeeping import is_housekeeping, route_of
from inferslo.collector.framing.lines import Lines

_START = r'\S++ [^\["]*+\[(\d\d/\w{3}/\d{4}:\d\d:\d\d:\d\d [+-]\d{4}|\d{4}-\d\d-\d\dT[\d:+-]++)\] "'
_ACCESS = re.compile(
    rf'{_START}(?:([A-Z]++) ([^ ?"]*+))?[^"]*+" (\d{{3}}) (?:\d++|-)(?: "[^"]*+" "([^"]*+)"|(?= [^"]|$))(.*)'
)
_RESEMBLES = re.compile(_START[:-2])
_SECONDS = r"(\d{1,6}\.\d{3})(?![\d.])"
_INGRESS = re.compile(rf" \d++ {_SECONDS} \[(?:.*+(?<= ([0-9a-f]{{32}})))?")
# Quoted values are the client's own words, so the search steps over them.
_NAMED = re.compile(rf'(?:"[^"]*+"|[^"])*? (?:rt|request_time|req_time|duration)[=:]"?{_SECONDS}')
_BARE = re.compile(rf'(?: "[^"]*+"| [^\s"]\S*+(?:"[^"]*+")?)*? {_SECONDS}')
_QUOTED = re.compile(rf' "{_SECONDS}"$')
_BANNER = re.compile(
    r"/docker-entrypoint\.sh: |\d{4}/\d\d/\d\d \d\d:\d\d:\d\d \[\w++\] \d++#\d++: |NGINX Ingress controller"
    r"|[IWE]\d{4} [\d:.]{15} ++\d++ \w++\.go:\d++\] "
)
_MONTHS = {"JanFebMarAprMayJunJulAugSepOctNovDec"[3 * n : 3 * n + 3]: f"{n + 1:02}" for n in range(12)}
_NO_TIME = (
    "nginx's combined format has no duration, so latency is unknown; "
    "add $request_time at the end of its log_format"
)


class Nginx(ServerFormat):
    name = "nginx"
    notes = (
        "Latency needs $request_time after the combined format, either bare or as rt=$request_time.",
        f"nginx logs no model, tokens, queue wait or TTFT. For those, {FROM_THE_CLIENT}.",
        "A stream that breaks or is cancelled after its headers shows as 200.",
    )
    columns = ("ts", "route", "status", "latency_s", "request_id")
    origins = {  # noqa: RUF012
        "ts": "$time_local",
        "route": "$request",
        "status": "$status",
        "latency": "$request_time",
        "request_id": "$req_id",
    }

    @classmethod
    def detect(cls, line: str, builder: Builder) -> bool:
        return _ACCESS.match(line) is not None

    @classmethod
    def is_banner(cls, line: str) -> bool:
        return _BANNER.match(line) is not None

    def read(self, lines: Lines, out: Decoded) -> None:
        rows: list[Row] = []
        damaged = []
        for index, text in enumerate(plain_texts(lines)):
            if found := _ACCESS.match(text):
                time, method, path, status, agent, rest = found.groups()
                # Without a method it was not HTTP at all, as when a scanner tries TLS.
                if method and not is_housekeeping(method, path, agent or ""):
                    rows.append((index, time, route_of(method, path, status), status, *_after(rest)))
            elif _RESEMBLES.match(text):
                damaged.append(index)
        self.warn(out, _NO_TIME, [row[4] for row in rows].count(None))
        self.deliver(rows, lines, out, damaged)

    def refine(self, columns: dict[str, Sequence[Any]]) -> None:
        spelled = {time: _iso(time) for time in set(columns["ts"])}
        columns["ts"] = list(map(spelled.get, columns["ts"]))


class IngressNginx(Nginx):
    name = "ingress-nginx"
    notes = Nginx.notes[1:]  # type: ignore[assignment]

    @classmethod
    def detect(cls, line: str, builder: Builder) -> bool:
        return bool((found := _ACCESS.match(line)) and _INGRESS.match(found[6]))


def _after(rest: str) -> Row:
    """Return the duration and the request's id from what follows the combined format."""
    if found := _INGRESS.match(rest):
        return found.groups()
    rest = rest[:2000]
    found = (
        (_NAMED.match(rest) if "=" in rest or ":" in rest else None)
        or _BARE.match(rest)
        or _QUOTED.search(rest)
    )
    return found and found[1], None


def _iso(time: str) -> str:
    month = _MONTHS.get(time[3:6])
    return f"{time[7:11]}-{month}-{time[:2]}T{time[12:20]}{time[21:]}" if month else time
