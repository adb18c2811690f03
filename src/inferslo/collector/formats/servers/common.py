"""What the servers' formats share."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from inferslo.collector.columns.records import chosen_columns
from inferslo.collector.contract import Decoded
from inferslo.collector.findings import notify, reject
from inferslo.collector.formats.base import Format
from inferslo.collector.formats.json_lines import parse_object
from inferslo.collector.framing.lines import Lines, Places
from inferslo.records import BlindSpot

Row = tuple[Any, ...]
"""A line's index in its block, then one value for each of the format's `columns`."""
Columns = dict[str, Sequence[Any]]

FROM_THE_CLIENT = "measure in the client or the application with inferslo.instrument"
NO_TTFT = BlindSpot("ttft", "this log has no time to first token", FROM_THE_CLIENT)
NO_QUEUE_WAIT = BlindSpot("queue_wait", "this log has no queue wait", FROM_THE_CLIENT)
NO_TOKENS = BlindSpot("tokens", "this log has no token counts", FROM_THE_CLIENT)
BROKEN_STREAMS = BlindSpot(
    "some_failures", "a stream that breaks after its headers is logged as 200", FROM_THE_CLIENT
)
ACCESS_LOG = (BROKEN_STREAMS, NO_TTFT, NO_QUEUE_WAIT, NO_TOKENS)
"""What no plain access log can see."""


class ServerFormat(Format):
    """A log in which most lines may be about other things."""

    columns: ClassVar[Sequence[str]]
    """The request line's names for the values of a row."""
    origins: ClassVar[Mapping[str, str]] = {}
    """Where in the log each field is, in the server's own words."""
    local_times: ClassVar[bool] = False
    """Whether `ts` has no zone, so that a wrapper's time is better."""
    keyed: ClassVar[bool] = False
    """Whether its lines can be JSON objects, whose other keys a source may map."""

    def mapping(self) -> Mapping[str, Sequence[str]]:
        mapped = self.builder.names.mapped
        return {
            field: keys if field in mapped else [self.origins.get(field, field)]
            for field, keys in self.builder.used.items()
        }

    def deliver(self, rows: Sequence[Row], lines: Lines, out: Decoded, damaged: Sequence[int] = ()) -> None:
        """Count these rows as requests, the damaged lines as rejected, and the rest as ignored."""
        for index in damaged:
            message = (
                f"the line starts like a request of the {self.name} format but is cut short or laid out "
                "differently; restore the server's usual log format, or describe yours with `pattern:`"
            )
            reject(out, lines.numbers[index], "damaged_line", message)
        out.ignored += len(lines) - len({row[0] for row in rows}) - len(damaged)
        if not rows:
            return
        indexes, *values = zip(*rows, strict=True)
        columns: Columns = dict(zip(self.columns, values, strict=True))
        self.refine(columns)
        places = lines.places
        if indexes != tuple(range(len(lines))):
            times = lines.times and list(map(list(lines.times).__getitem__, indexes))
            places = Places([lines.numbers[index] for index in indexes], times)
        if self.keyed and self.builder.names.chosen:
            parsed = (parse_object(lines.texts[index]) for index in indexes)
            records = [record if isinstance(record, dict) else {} for record in parsed]
            columns |= chosen_columns(records, self.builder.names, self.builder.note_keys, columns)
        self.add(columns, places, out)

    def deliver_late(self, rows: Sequence[Row], out: Decoded) -> None:
        """Count requests that no line ends. These rows have no index."""
        if rows:
            columns: Columns = dict(zip(self.columns, zip(*rows, strict=True), strict=True))
            self.add(columns, Places([0] * len(rows)), out)

    def add(self, columns: Columns, places: Places, out: Decoded) -> None:
        if self.local_times and "ts" in columns and places.times and not self.builder.reading.timezone:
            columns["ts"] = [
                None if outer and type(own) is str else own
                for own, outer in zip(columns["ts"], places.times, strict=True)
            ]
        self.builder.add(columns, places, out)

    def refine(self, columns: Columns) -> None:
        """Change whatever is quicker to change for a whole column than for each row."""

    def warn(self, out: Decoded, message: str, requests: int = 1) -> None:
        """Say that the server must be told to log more."""
        notify(out, "limited_log", message, requests)
