"""CSV and its relatives, as spreadsheets and scripts save them."""

import re
from collections.abc import Collection
from typing import Any

import msgspec

from inferslo.collector.columns.builder import Builder
from inferslo.collector.columns.names import squash
from inferslo.collector.columns.numbers import decimal_mark_of
from inferslo.collector.columns.records import Columns
from inferslo.collector.contract import Decoded
from inferslo.collector.findings import notify, plain_keys, reject
from inferslo.collector.formats.base import Format
from inferslo.collector.formats.csv_grammar import DELIMITERS, ends_row, find_header, split_row
from inferslo.collector.formats.declared_json import JsonFormat
from inferslo.collector.formats.servers.exported_rows import CSV_FORMATS
from inferslo.collector.framing.bulk import narrowed
from inferslo.collector.framing.lines import Lines, Places
from inferslo.config.sources import DURATIONS, PER_SECOND
from inferslo.instrument.outcomes import fold, of_status

_SEPARATOR_LINE = re.compile(r'"?sep=([,;\t|])"?[,;\s]*', re.I)
_DIGIT = re.compile(r"\d")
_SUMMARY = re.compile(r"\s*(?:(?:grand |sub)?totals?|sum|average|mean):?\s*", re.I)
_MAX_LINES = 10_000
"""How many lines one quoted value may span."""
_TITLE_LINES = 20
_NO_HEADER = (
    "no header so far names a duration, a status or a token count; "
    "add a header, or map its names with --field, as in --field latency_ms=NAME"
)
_UNCLOSED = "a quote opens on this line and is never closed; inside a quoted value, write a quote as two"


class _Layout(msgspec.Struct):
    delimiter: str = ""
    header: list[str] = []
    """Only the names that are ours, a declared format's or the source's: the others are empty."""
    decimal_mark: str | None = None
    title_lines: int = 0


class Delimited(Format):
    name = "csv"

    def __init__(self, builder: Builder, state: Any = None) -> None:
        super().__init__(builder)
        self._layout = msgspec.convert(state or {}, _Layout)
        self._open: list[tuple[int, bytes]] = []
        """The lines of a row whose quote has not closed yet."""
        self._open_size = 0
        self._names: list[str] = []
        """The whole header, which a restart forgets."""
        self._declared = self._declaration(self._layout.header)
        self._rows: list[list[str]] = []
        self._numbers: list[int] = []
        self._use_mark(self._layout.decimal_mark)

    @classmethod
    def detect(cls, line: str, builder: Builder) -> bool:
        return bool(_SEPARATOR_LINE.fullmatch(line) or find_header(line, DELIMITERS, builder))

    @property
    def waiting(self) -> Collection[int]:
        return [number for number, _ in self._open[:1]]

    def state(self) -> Any:
        return self._layout

    def read(self, lines: Lines, out: Decoded) -> None:
        for number, line in zip(lines.numbers, lines.texts, strict=True):
            quoted = self._open or ('"' in line and self._layout.header)
            if quoted and not ends_row(line, self._layout.delimiter, in_quotes=bool(self._open)):
                self._open.append((number, line.encode()))
                self._open_size += len(self._open[-1][1])
                if len(self._open) > _MAX_LINES or self._open_size > self.builder.limits.line_size:
                    self._give_up(out)
            elif self._open:
                held, self._open, self._open_size = self._open, [], 0
                row = narrowed(b"\n".join([*(text for _, text in held), line.encode()]))
                self._take(held[0][0], row.decode(errors="replace"), out)
            else:
                self._take(number, line, out)
        self._deliver(out)

    def flush(self, out: Decoded) -> None:
        if self._open:
            self._give_up(out)
            self._deliver(out)

    def _give_up(self, out: Decoded) -> None:
        held, self._open, self._open_size = self._open, [], 0
        reject(out, held[0][0], "invalid_csv", _UNCLOSED)
        for number, line in held[1:]:
            self._take(number, line.decode(), out)

    def _take(self, number: int, line: str, out: Decoded) -> None:
        layout = self._layout
        cells = split_row(line, layout.delimiter or ",")
        # Nearly every row leaves here: only one that starts with a word can be a header or a total.
        if len(cells) == len(layout.header) and cells[0][:1].isdigit():
            self._rows.append(cells)
            self._numbers.append(number)
        elif not line.strip(DELIMITERS + '" '):
            return
        elif separator := _SEPARATOR_LINE.fullmatch(line):
            layout.delimiter = separator[1]
        elif self._may_be_header(cells) and self._adopt_header(line, out):
            return
        elif not layout.header and layout.title_lines >= _TITLE_LINES:
            reject(out, number, "no_header", _NO_HEADER)
        elif not layout.header or self._is_summary(cells) or (line[0] == "#" and not any(cells[1:])):
            layout.title_lines += 1
            out.ignored += 1
        elif not _DIGIT.search(line) and self._adopt_units(cells, out):
            out.ignored += 1
        elif self._fits(cells):
            self._rows.append((cells + [""] * len(layout.header))[: len(layout.header)])
            self._numbers.append(number)
        else:
            message = (
                f"the row has {len(cells)} values and the header {len(layout.header)}; "
                "it may be cut short, or have a value that holds the delimiter and needs quotes"
            )
            reject(out, number, "invalid_csv", message)

    def _is_summary(self, cells: list[str]) -> bool:
        """A request may start with `total` or `mean` too, but only a request has a word for a status."""
        if not _SUMMARY.fullmatch(cells[0]):
            return False
        row = dict(zip(self._layout.header, cells, strict=False))
        statuses = (row[origin.key] for origin in self.builder.names.resolve(row).get("status", ()))
        remapped = dict.fromkeys(map(fold, self.builder.reading.statuses), "ok")
        return all(_DIGIT.search(text) or of_status(text, remapped) is None for text in statuses)

    def _may_be_header(self, cells: list[str]) -> bool:
        """Joined files repeat their header, and a service that gains a column writes a new one."""
        header = self._layout.header
        return len(cells) != len(header) or any(name and name in cells for name in header)

    def _adopt_header(self, line: str, out: Decoded) -> bool:
        found = find_header(line, self._layout.delimiter or DELIMITERS, self.builder)
        if found:
            self._deliver(out)
            self._layout.delimiter, names = found
            self._names = names
            self._declared = self._declaration(names)
            names = self._declared.respelled(names) if self._declared else names
            wanted = set(plain_keys(names) if self._declared else filter(self.builder.names.wants, names))
            self._layout.header = [name if name in wanted else "" for name in names]
            self.builder.note_keys(set(names) - set(self._layout.header))
        return bool(found)

    def _declaration(self, header: list[str]) -> JsonFormat | None:
        return next(
            (kind(self.builder) for kind in CSV_FORMATS if kind.has_keys(kind.respelled(header))), None
        )

    def _adopt_units(self, cells: list[str], out: Decoded) -> bool:
        """Take a row of units under the header as part of it."""
        header, names = self._layout.header, self.builder.names
        found = False
        for column, (name, unit) in enumerate(zip(header, map(squash, cells), strict=False)):
            if name and unit in PER_SECOND:
                found = True
                self._deliver(out)
                if names.wants(longer := f"{name} ({unit})") and not names.mapped:
                    header[column] = longer
        return found

    def _fits(self, cells: list[str]) -> bool:
        """Allow empty values to be added or left off at the end, unless the status would go with them."""
        header = self._layout.header
        if len(cells) >= len(header):
            return not "".join(cells[len(header) :]).strip()
        return len(cells) > 1 and "status" not in self.builder.names.resolve(header[len(cells) :])

    def _deliver(self, out: Decoded) -> None:
        rows, numbers, self._rows, self._numbers = self._rows, self._numbers, [], []
        if rows and not self.builder.reading.decimal_mark and (shown := self._find_mark(rows, out)):
            row, self._layout.decimal_mark = shown
            self._add(rows[:row], numbers[:row], out)
            self._use_mark(self._layout.decimal_mark)
            rows, numbers = rows[row:], numbers[row:]
        self._add(rows, numbers, out)

    def _add(self, rows: list[list[str]], numbers: list[int], out: Decoded) -> None:
        if self._declared:
            records = [dict(zip(self._layout.header, row, strict=True)) for row in rows]
            self._declared.add(records, Places(numbers), out, self._declared.blind_spots)
            return
        columns: Columns = {}
        names = self._names or self._layout.header
        for index, name in enumerate(self._layout.header):
            if name and name not in columns:
                columns[name] = [row[index] for row in rows]
        by_word = {squash(name): name for name in columns}
        if "date" in by_word and "time" in by_word:
            pairs = zip(columns[by_word["date"]], columns[by_word["time"]], strict=True)
            columns[by_word["time"]] = [f"{day} {time}" if ":" in time[:3] else time for day, time in pairs]
        self.builder.add(columns, Places(numbers), out, lambda row: dict(zip(names, rows[row], strict=True)))

    def _find_mark(self, rows: list[list[str]], out: Decoded) -> tuple[int, str] | None:
        """Return the first row that shows the decimal mark, which then holds for the rest of the file."""
        header = self._layout.header
        origins = self.builder.names.resolve(header)
        found = [one for field in (*DURATIONS, "cost_usd") for one in origins.get(field, ())]
        amounts = [header.index(one.key) for one in found if not one.implied]
        for index, row in enumerate(rows):
            marked = [row[column] for column in amounts if "," in row[column] or "." in row[column]]
            if mark := next(filter(None, map(decimal_mark_of, marked)), None):
                return index, mark
            # A spreadsheet separates with semicolons where the comma is decimal.
            if marked and self._layout.delimiter == ";":
                mark = "comma" if "," in marked[0] else "point"
                message = (
                    f"the {mark} in numbers is read as decimal; if it groups thousands, set `decimal_mark:`"
                )
                notify(out, "assumed_decimal_mark", message)
                return index, mark
        return None

    def _use_mark(self, mark: str | None) -> None:
        if mark and not self.builder.reading.decimal_mark:
            self.builder.reading = self.builder.reading.model_copy(update={"decimal_mark": mark})
