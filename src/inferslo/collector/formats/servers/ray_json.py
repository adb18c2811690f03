"""Ray Serve's logs with `encoding: JSON`, whose `message` is what its text log has after `--`."""

import re
from collections.abc import Sequence
from typing import Any

from inferslo.collector.columns.builder import Builder
from inferslo.collector.contract import Decoded
from inferslo.collector.formats.declared_json import JsonFormat
from inferslo.collector.formats.json_paths import Record
from inferslo.collector.formats.servers.common import Columns
from inferslo.collector.formats.servers.frameworks import RayServe
from inferslo.collector.framing.lines import Places
from inferslo.records import BlindSpot

_MESSAGE = re.compile(RayServe.pattern.partition("-- ")[2], re.ASCII)


class RayServeJson(JsonFormat):
    """The text format decides which line of a request counts, as its proxy and replica both write one."""

    name = "ray-serve-json"
    keys = ("component_name", "levelname", "asctime", "message")
    only = {"status": ["*"]}
    fields = {
        "ts": "timestamp_ns",
        "method": "method",
        "route": "route",
        "status": "status",
        "latency_ms": "latency_ms",
        "request_id": "request_id",
    }
    notes = RayServe.notes

    def __init__(self, builder: Builder, state: Any = None) -> None:
        super().__init__(builder)
        self._text = RayServe(builder, state)

    def state(self) -> Any:
        return self._text.state()

    def add(
        self, records: Sequence[Record], places: Places, out: Decoded, blind_spots: Sequence[BlindSpot] = ()
    ) -> None:
        told = []
        for record in records:
            record["status"] = None
            if found := _MESSAGE.match(str(record.get("message"))):
                record |= {name: value for name, value in found.groupdict().items() if value}
                told.append(record)
        columns: Columns = {
            "writer": [record.get("component_name") for record in told],
            "request_id": [ascii(record.get("request_id")) for record in told],
            "status": [record["status"] for record in told],
        }
        self._text.refine(columns)
        self.blind_spots = self._text.blind_spots
        for record, status in zip(told, columns["status"], strict=True):
            record["status"] = RayServe.codes.get(status, status)
        super().add(records, places, out, blind_spots)
