"""The access logs of nginx, ingress-nginx, Traefik and AWS's Application Load Balancer."""

import numpy as np

from inferslo.collector.columns.builder import Builder
from inferslo.collector.columns.times import to_instants
from inferslo.collector.formats.servers.common import ACCESS_LOG, Columns
from inferslo.collector.formats.servers.text import REQUEST, TextFormat, after_prefix
from inferslo.collector.framing.cells import Scalars
from inferslo.records import BlindSpot

_CLF_TIME = r"\d\d/\w{3}/\d{4}:\d\d:\d\d:\d\d [+-]\d{4}"
_START = rf'(?:[^\s"{{]{{1,60}}+ - [^\["\n]{{0,200}}+)?\[(?P<ts>{_CLF_TIME}|\d{{4}}-\d\d-\d\dT[\d:+-]++)\] '
_HOST = r'(?:[^ "]++ |)'  # APISIX has it, as do many of nginx's users.
_COMMON = rf"{_START}{_HOST}{REQUEST} (?P<status>\d{{3}}) (?:(?P<response_bytes>\d++)|-)"
_AGENT = r' "[^"]*+" "(?P<user_agent>[^"]*+)"'
_SECONDS = r"\d{1,6}\.\d{3}(?![\d.])"
_INGRESS = rf" \d++ (?={_SECONDS} \[)"
# In order of trust. Quoted values are the client's own words, so the search steps over them.
_BEFORE_SECONDS = (
    r" (?=[\d.]++$)",
    _INGRESS,
    r'(?=[^=:\n]*+[=:])(?:"[^"\n]*+"|[^"\n]){0,2000}? (?:rt|request_time|req_time|duration)[=:]"?',
    r'(?: "[^"\n]*+"| [^\s"]\S*+(?:"[^"\n]*+")?){0,50}? ',
    r'.* "(?=[\d.]++"$)',
)
_TRAEFIK = r' \d++ (?:"[^"]*+"|-) (?:"[^"]*+"|-) (?P<latency_ms>\d++)ms'
_NO_DURATION = BlindSpot(
    "latency", "nginx's combined format has no duration", "add $request_time at the end of its log_format"
)


class Nginx(TextFormat):
    name = "nginx"
    markers = (b'] "', b" HTTP/")
    pattern = (
        rf'{_COMMON}(?:{_AGENT}|(?= [^"]|$))(?:(?:{"|".join(_BEFORE_SECONDS)})(?P<latency_s>{_SECONDS})'
        rf"(?: \[.*+(?<= (?P<request_id>[0-9a-f]{{32}}))|)|{_TRAEFIK}|)"
    )
    time_format = "%d/%b/%Y:%H:%M:%S %z"
    signs = rf'{_START}"(?![A-Z]++ )[^"]*+" \d{{3}} '  # Not HTTP at all, as when a scanner tries TLS.
    damaged = _START
    banner = (
        r"/docker-entrypoint\.sh: |\d{4}/\d\d/\d\d \d\d:\d\d:\d\d \[\w++\] \d++#\d++: "
        r"|NGINX Ingress controller|[IWE]\d{4} [\d:.]{15} ++\d++ \w++\.go:\d++\] "
    )
    origins = {"ts": "$time_local", "route": "$request", "status": "$status", "latency": "$request_time"}
    origins |= {"request_id": "$req_id"}
    blind_spots = (*ACCESS_LOG, _NO_DURATION)


class IngressNginx(Nginx):
    name = "ingress-nginx"

    @classmethod
    def detect(cls, line: str, builder: Builder) -> bool:
        return after_prefix(_COMMON + _AGENT + _INGRESS).match(line) is not None


class Traefik(TextFormat):
    name = "traefik"
    markers = (b'] "',)
    pattern = (_COMMON + _AGENT + _TRAEFIK).replace("<ts>", "<start_ts>")
    time_format = Nginx.time_format
    damaged = rf'{_START}(?!"[^"]*+" \d{{3}} \S++{_AGENT})'
    origins = {"start_ts": "the line's time", "route": "the request", "latency": "the last field"}
    blind_spots = ACCESS_LOG


class Alb(TextFormat):
    name = "alb"
    markers = (b"Z app/",)
    damaged = r"(?:https?|h\d|grpcs|wss?) (?P<ts>[\d:.T-]++Z) app/"
    pattern = (
        rf'{damaged}(?:[^ ]*+ ){{6}}(?P<status>\d{{3}}|-) (?:[^ ]*+ ){{3}}{REQUEST} "(?P<user_agent>[^"]*+)" '
        r'(?:[^ ]*+ ){3}(?:"[^"]*+" ){3}[^ ]*+ (?P<start_ts>[\d:.T-]++Z)'
    )
    signs = rf'{damaged}[^"]*+"- '  # Not HTTP at all.
    codes = {"460": "499", "000": "error", "-": "error"}
    origins = {"ts": "time", "status": "elb_status_code", "latency": "time − request_creation_time"}
    blind_spots = ACCESS_LOG

    def refine(self, columns: Columns) -> None:
        """Its three processing times are -1 for a request that timed out."""
        end, start = (
            to_instants(times, self.builder.reading)[0] for times in (columns["ts"], columns.pop("start_ts"))
        )
        seconds = np.subtract(end, start, out=np.full(len(end), np.nan), where=(end > 0) & (start > 0))
        columns["latency_s"] = Scalars(np.round(seconds, 6))
