"""TorchServe's access lines, on the console or in access_log.log."""

import re

from inferslo.collector.columns.builder import Builder
from inferslo.collector.contract import Decoded
from inferslo.collector.formats.colour import plain_texts
from inferslo.collector.formats.servers.common import Row, ServerFormat
from inferslo.collector.framing.lines import Lines

_TIME = r"(\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d,\d{3}) "
_START = rf'{_TIME}(?:\[INFO ?\] \S++ ACCESS_LOG )?- [^\s/]*+/\S++ "'
_ACCESS = re.compile(rf'{_START}(\S++) ([^ ?]*+)[^"]*+" (\d{{1,3}}) (\d++)\s*+$')
_RESEMBLES = re.compile(_START)
_OWN = re.compile(rf"{_TIME}\[[A-Z ]{{5}}\] \S++ (?:org\.pytorch\.serve\.|(?:TS|MODEL)_(?:METRICS|LOG) - )")
_INFERENCE = re.compile(
    r"/(?:predictions|explanations|wfpredict)/(?P<a>[^/]++).*|/v[12]/models/(?P<b>[^/:]++).*[:/](?:predict|explain|infer)"
    r"|/models/(?P<c>[^/]++)/invoke|/invocations"
)
_CODES = {"503": "error", "507": "oom"}
"""Its 503 is a handler that raised or a dead worker far more often than it is a full queue."""


class TorchServe(ServerFormat):
    name = "torchserve"
    notes = (
        "TorchServe logs no queue wait in its access lines, and calls over gRPC are not counted.",
        "It answers 507 to any exception that mentions CUDA, and all of those count as `oom`.",
    )
    columns = ("ts", "route", "model", "status", "latency_ms")
    origins = {  # noqa: RUF012
        "ts": "the line's time",
        "route": "the path, less the model",
        "model": "the path",
        "status": "the HTTP status",
        "latency": "the last number",
    }
    local_times = True

    @classmethod
    def detect(cls, line: str, builder: Builder) -> bool:
        return bool(_ACCESS.match(line) or _OWN.match(line))

    def read(self, lines: Lines, out: Decoded) -> None:
        rows: list[Row] = []
        damaged = []
        statuses = self.builder.reading.statuses
        codes = {code: word for code, word in _CODES.items() if code not in statuses}
        for index, text in enumerate(plain_texts(lines)):
            if found := _ACCESS.match(text):
                time, method, path, code, latency = found.groups()
                if method != "OPTIONS" and (call := _INFERENCE.fullmatch(path)):
                    route, model = path, None
                    if name := call.lastgroup:
                        route = f"{path[: call.start(name)]}{{model}}{path[call.end(name) :]}"
                        # A model that was not found is whatever the caller typed.
                        model = None if code == "404" else call[name]
                    rows.append((index, time, route, model, codes.get(code, code), latency))
            elif _RESEMBLES.match(text):
                damaged.append(index)
        self.deliver(rows, lines, out, damaged)
