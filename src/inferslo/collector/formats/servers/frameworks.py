"""The access lines of TorchServe, BentoML and Ray Serve."""

import re
from collections.abc import Sequence
from typing import Any
from zlib import crc32

import numpy as np
from msgspec import Struct, convert

from inferslo.collector.columns.builder import Builder
from inferslo.collector.columns.texts import distinct_rows, encode
from inferslo.collector.formats.servers.common import ACCESS_LOG, Columns
from inferslo.collector.formats.servers.text import REQUEST, TextFormat
from inferslo.records import BlindSpot

_LOG4J_TIME = r"(?P<ts>\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d,\d{3}) "
_INFERENCE = re.compile(
    r"/(?:predictions|explanations|wfpredict)/(?P<a>[^/]++).*|/v[12]/models/(?P<b>[^/:]++).*[:/](?:predict|explain|infer)"
    r"|/models/(?P<c>[^/]++)/invoke|/invocations"
)
_REMEMBERED = 256


class TorchServe(TextFormat):
    name = "torchserve"
    markers = (b" HTTP/1", b" org.pytorch.serve.", b"_METRICS - ", b"_LOG - ")
    damaged = rf'{_LOG4J_TIME}(?:\[INFO ?\] \S++ ACCESS_LOG )?- [^\s/]*+/\S++ (?=")'
    pattern = rf"{damaged}{REQUEST} (?P<status>\d{{1,3}}) (?P<latency_ms>\d++) *+$"
    local_times = True
    signs = rf"{_LOG4J_TIME}\[[A-Z ]{{5}}\] \S++ (?:org\.pytorch\.serve\.|(?:TS|MODEL)_(?:METRICS|LOG) - )"
    # Its 503 is a handler that raised or a dead worker far more often than it is a full queue.
    codes = {"503": "error", "507": "oom"}
    origins = {"ts": "the line's time", "route": "the path, less the model", "model": "the path"}
    origins |= {"status": "the HTTP status", "latency": "the last number"}
    blind_spots = ACCESS_LOG
    notes = (
        "Calls over gRPC are not counted.",
        "It answers 507 to any exception that mentions CUDA, and all of those count as `oom`.",
    )

    def refine(self, columns: Columns) -> None:
        paths, statuses = encode(columns["route"], str), encode(columns["status"], str)
        codes, pairs = distinct_rows([paths, statuses], len(paths.codes))
        calls = np.array([_inference(*pair) for pair in pairs], dtype=object)
        columns["status"], columns["route"], columns["model"] = calls.T[:, codes].tolist()


def _inference(path: str, status: str) -> tuple[str | None, str | None, str | None]:
    if (call := _INFERENCE.fullmatch(path)) is None:
        return None, None, None
    if not (name := call.lastgroup):
        return status, path, None
    # A model that was not found is whatever the caller typed.
    route = f"{call.string[: call.start(name)]}{{model}}{call.string[call.end(name) :]}"
    return status, route, None if status == "404" else call[name]


class BentoMl(TextFormat):
    name = "bentoml"
    markers = (b" (scheme=",)
    # Runners and inner services log their part of the same request.
    _inner = r"\[(?:runner|service)[:\]]"
    signs = rf"\[INFO\] {_inner}\S*+ \S++ \(scheme="
    damaged = rf"(?P<ts>[\d-]{{10}}T[\d:]{{8}}[+-]\d{{4}}) \[INFO\] (?!{_inner})\[\S++ \S++ \(scheme="
    pattern = (
        rf"{damaged}\w++,method=(?P<method>\w++),path=(?P<route>[^,\n]*+).*? "
        r"\(status=(?P<status>\d{3}),[^)\n]{0,200}+\) (?P<latency_ms>[\d.]++)ms"
    )
    origins = {"ts": "the line's time", "route": "path", "latency": "the time after the status"}
    blind_spots = ACCESS_LOG


class _Replies(Struct, omit_defaults=True):
    proxied: bool = False
    """Whether the proxy's access lines are in this stream. A replica's then repeat them."""
    failed: list[int] = []
    """Checksums of the ids whose replica has raised, and has yet to write their access line."""
    counted: list[int] = []
    """Checksums of the latest ids that were counted before the proxy's access line."""


class RayServe(TextFormat):
    name = "ray-serve"
    markers = (b" -- ",)
    _head = rf"(?:INFO|ERROR) {_LOG4J_TIME}(?P<writer>\S++) \S++ "
    pattern = (
        rf"{_head}(?P<request_id>\S++) (?:\S++ )?-- "
        r"(?:(?!CALL)(?P<method>[A-Z]++) (?P<route>\S++) (?P<status>\d{3}|[A-Z]++) "
        r"(?P<latency_ms>[\d.]++)ms|Request failed(?:\.| due to unexpected error))"
    )
    local_times = True
    signs = (
        rf"{_head}(?:\S++ )?-- (?:CALL \S++ [A-Z]++ [\d.]++ms|Started initializing replica|Proxy starting)"
    )
    codes = {"CANCELLED": "499"}
    origins = {"ts": "the line's time", "status": "the status, or `Request failed`"}
    blind_spots: Sequence[BlindSpot] = ACCESS_LOG[1:]
    notes = ("Calls over gRPC and between deployments are not counted.",)

    def __init__(self, builder: Builder, state: Any = None) -> None:
        super().__init__(builder)
        self._replies = convert(state or {}, _Replies)

    def state(self) -> Any:
        return self._replies

    def refine(self, columns: Columns) -> None:
        writers, ids = columns.pop("writer"), columns["request_id"]
        statuses, keys = columns.get("status") or [None] * len(ids), map(crc32, map(str.encode, ids))
        columns["status"] = list(map(self._status, writers, keys, statuses))
        self.blind_spots = ACCESS_LOG[1:] if self._replies.proxied else (_REPLICA, *ACCESS_LOG[1:])

    def _status(self, writer: str, request: int, status: str | None) -> str | None:
        """A broken stream leaves `Request failed`, and then a replica's 200 or no line of the proxy's."""
        replies = self._replies
        if writer == "proxy":
            replies.proxied |= status is not None
            if request in replies.counted:
                replies.counted.remove(request)
                return None
            if status is not None:
                return status
        elif replies.proxied:
            return None
        elif status is None:
            replies.failed = [*replies.failed[-_REMEMBERED:], request]
            return None
        elif request in replies.failed:
            replies.failed.remove(request)
            status = "error" if status.startswith("2") else status
        replies.counted.append(request)
        del replies.counted[:-_REMEMBERED]
        return status or "error"


_REPLICA = BlindSpot(
    "some_failures",
    "a Ray Serve replica logs a timeout as cancelled, and never sees a request that the proxy refused",
    "read the proxy's log instead",
)
