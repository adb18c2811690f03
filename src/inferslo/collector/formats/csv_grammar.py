"""One line of CSV: its values, whether it ends a row, and whether it is a header."""

import re
from functools import cache
from itertools import islice

from inferslo.collector.columns.builder import Builder
from inferslo.collector.findings import plain_keys

DELIMITERS = ",;\t|"
_NOT_A_NAME = re.compile(r"\d{4}|^-?\d[\d.,]*$|[={]")
_LONGEST_HEADER = 65_536
_MAX_COLUMNS = 10_000


def column_names(line: str) -> list[str]:
    """Return the names in a line that is surely a header, even if none of them is known."""
    for delimiter in DELIMITERS if len(line) < _LONGEST_HEADER else ():
        if len(names := split_row(line, delimiter)) > 2 and plain_keys(names) == names:
            return names
    return []


def find_header(line: str, delimiters: str, builder: Builder) -> tuple[str, list[str]] | None:
    """Return the delimiter and the names, if this line is a header that names a request's fields."""
    if len(line) > _LONGEST_HEADER or '":' in line:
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


def split_row(line: str, delimiter: str) -> list[str]:
    if '"' not in line:
        return line.split(delimiter, _MAX_COLUMNS)
    cells = map(re.Match.groups, islice(_grammar(delimiter)[1].finditer(delimiter + line), _MAX_COLUMNS))
    return [plain if quoted is None else quoted.replace('""', '"') for quoted, plain in cells]


def ends_row(line: str, delimiter: str, *, in_quotes: bool) -> bool:
    """Say whether every quote is closed by the end of this line."""
    return _grammar(delimiter)[0].fullmatch('"' + line if in_quotes else line) is not None


@cache
def _grammar(delimiter: str) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """Return patterns for a whole row and for each value. The csv module cannot say where it is mid-row."""
    inside, rest = r'(?:[^"]++|"")*+', f"[^{delimiter}]*+"
    value = f'(?: *+"{inside}"{rest}|(?! *+"){rest})'
    whole_row = re.compile(f"{value}(?:[{delimiter}]{value})*+")
    return whole_row, re.compile(f'[{delimiter}](?: *+"({inside})"{rest}|({rest}))')
