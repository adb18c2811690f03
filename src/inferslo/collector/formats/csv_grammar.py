"""One line of CSV: its values, whether it ends a row, and whether it is a header."""

import csv
import re
from functools import cache
from typing import Any

from inferslo.collector.columns.builder import Builder
from inferslo.collector.findings import plain_keys

DELIMITERS = ",;\t|"
_NOT_A_NAME = re.compile(r"\d{4}|^-?\d[\d.,]*$|[={]")
_MAX_HEADER_LENGTH = 65_536
_MAX_COLUMNS = 10_000
_MAX_DELIMITERS = 500_000
"""Quoted or not. A line with more is not parsed, since each cell takes 60 bytes."""

csv.field_size_limit(2**31 - 1)  # A prompt can pass the default of 128 KiB. limits.line_size bounds it.


def column_names(line: str) -> list[str]:
    """Return the names in a line that is surely a header, even if none of them is known."""
    for delimiter in DELIMITERS if len(line) < _MAX_HEADER_LENGTH else ():
        if len(names := split_row(line, delimiter)) > 2 and plain_keys(names) == names:
            return names
    return []


def find_header(line: str, delimiters: str, builder: Builder) -> tuple[str, list[str]] | None:
    """Return the delimiter and the names, if this line is a header that names a request's fields."""
    if len(line) > _MAX_HEADER_LENGTH or '":' in line:
        return None
    delimiter = max(delimiters, key=lambda delimiter: len(split_row(line, delimiter)))
    names = [name.strip() for name in split_row(line, delimiter)]
    if not builder.is_request(dict.fromkeys(names, 1)):
        return None
    origins = builder.names.resolve(names)
    if len(origins) < 3 and any(_NOT_A_NAME.search(name) for name in names):
        return None
    # A title such as "Status" or "Latency, March" names one field, and no unit.
    has_unit = any(origin.per_second for found in origins.values() for origin in found)
    lower = all(name == name.lower() for name in names)
    return (delimiter, names) if len(origins) > 1 or has_unit or lower or builder.names.mapped else None


def split_row(row: str, delimiter: str) -> list[str]:
    if '"' not in row or row.count(delimiter) > _MAX_DELIMITERS:
        return row.split(delimiter, _MAX_COLUMNS)
    return next(csv.reader([row.replace("\r", "")], _dialect(delimiter)))


def ends_row(line: str, delimiter: str, *, in_quotes: bool) -> bool:
    """Say whether every quote is closed by the end of this line."""
    if '"' not in line or line.count(delimiter) > _MAX_DELIMITERS:
        return not in_quotes
    # The reader asks for a second line only if a quote is still open.
    reader = csv.reader(['"' * in_quotes + line.replace("\r", ""), ""], _dialect(delimiter))
    next(reader)
    return reader.line_num == 1


@cache
def _dialect(delimiter: str) -> Any:
    """A reader is made for each row, which is quicker from a ready dialect."""
    return csv.reader([], delimiter=delimiter, skipinitialspace=True).dialect
