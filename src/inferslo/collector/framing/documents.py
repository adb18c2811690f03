"""JSON arrays and pretty-printed objects of any size, cut into one line per element.

msgspec needs the whole array in memory, closed and valid. An array that is being followed is never
closed, and one that Python wrote may hold NaN.
"""

import json
import re
from collections.abc import Iterator

from inferslo.collector.framing.lines import Dropped, Lines

_HEAD_BYTES = 4096
_PREAMBLE = rb"\s*+(?:(?:#|//|```)[^\n]*+\n\s*+)*+"
_OPEN_OBJECT = rb"\{(?:[^\n]*[,{\[])?[ \t\r]*+\n\s*+"
_DOCUMENT = re.compile(rb'%s(?:\[\s*+(?:[{\]]|null)|%s")' % (_PREAMBLE, _OPEN_OBJECT))
_UNDECIDED = re.compile(rb"%s(?:\[\s*+(?:n|nu|nul)?|[{#/`][^\n]*+|%s)?" % (_PREAMBLE, _OPEN_OBJECT))

_BETWEEN = re.compile(r"[ \t\r\n,\[\]]*+")
_STRING_BODY = re.compile(r'(?:[^"\\\n]++|\\[^\n])*+')
_STRUCTURE = re.compile(rf'(?:[^"{{}}\[\]]++|"{_STRING_BODY.pattern}")*+')
_BARE_VALUE = re.compile(r"[^,\]{\n]*+")
_MAX_DEPTH = 1000
_skip_value = json.JSONDecoder(parse_float=len, parse_int=len).raw_decode


def is_document(head: bytes, *, final: bool) -> bool | None:
    """Say whether a stream that starts so holds JSON that spans lines. None is too early to say."""
    if _DOCUMENT.match(head, 0, _HEAD_BYTES):
        return True
    return None if not final and len(head) < _HEAD_BYTES and _UNDECIDED.fullmatch(head) else False


class ElementScanner:
    """Follows one element to its end, a piece at a time, whether or not it is valid JSON.

    Its whole state is a few marks: the open brackets, then `"` inside a string and `\\` after a
    backslash, `:` when a value is due, or `?` inside a value that has no brackets or quotes.
    """

    def __init__(self, marks: str) -> None:
        self.marks = marks

    def find_end(self, text: str, at: int) -> int | None:
        while at < len(text):
            last = self.marks[-1]
            if last == "\\":
                self.marks = self.marks[:-1]
                at += text[at] != "\n"
                continue
            pattern = _STRING_BODY if last == '"' else _BARE_VALUE if last == "?" else _STRUCTURE
            start, at = at, _run(pattern, text, at)
            if pattern is _STRUCTURE and (passed := text[start:at].rstrip()):
                self.marks = self.marks.removesuffix(":") + (":" if passed.endswith(":") else "")
            if at == len(text):
                break
            sign = text[at]
            # A string that reaches the line's end, or an object where a key is due: this one was cut short.
            if last == "?" or sign == "\n" or (sign == "{" and self.marks[-1] == "{"):
                return at
            at += 1
            self.marks = self.marks.removesuffix(":")
            closes = sign == '"' if last == '"' else sign in "}]"
            self.marks = self.marks[:-1] if closes else self.marks + sign
            if not self.marks or len(self.marks) > _MAX_DEPTH:
                return at
        return None


class DocumentSplitter:
    """Brackets and commas between elements carry no meaning, so an array need never be closed."""

    def __init__(self, line_size: int, line: int, dropping: str) -> None:
        self.line = line
        """Where the unfinished element starts or, while one is being dropped, where we are."""
        self.pending = bytearray()
        self._line_size = line_size
        self._scan = ElementScanner(dropping) if dropping else None

    @property
    def dropping(self) -> str:
        """Where we are within an element that is too long, as the marks of its scan."""
        return self._scan.marks if self._scan and not self.pending else ""

    def split(self, data: bytes, *, final: bool) -> Iterator[Lines | Dropped]:
        # Latin-1 keeps a character to a byte, and JSON's structure is all ASCII.
        text, at = data.decode("latin-1"), 0
        rows: list[bytes] = []
        numbers: list[int] = []
        while True:
            dropping = bool(self.dropping)
            if self._scan:
                start, end = at, self._scan.find_end(text, at)
            else:
                start = _run(_BETWEEN, text, at)
                self.line += text.count("\n", at, start)
                if start == len(text):
                    break
                end = self._find_end(text, start)
            element = data[start:end]
            ended = end is not None or final
            if not dropping and len(self.pending) + len(element) > self._line_size:
                dropping = True
                yield Dropped(self.line)
            if not (dropping or ended):
                self.pending += element
                break
            if self.pending:
                element, self.pending = bytes(self.pending) + element, bytearray()
            if not dropping and element.rstrip() != b"null":
                rows.append(element.replace(b"\n", b" ").replace(b"\r", b" "))
                numbers.append(self.line)
            self.line += element.count(b"\n")
            if ended:
                self._scan = None
            if end is None:
                break
            at = end
        if rows:
            yield Lines.of(rows, numbers)

    def _find_end(self, text: str, start: int) -> int | None:
        if text[start] == "{":
            # A window, because the parser's errors cost time in proportion to the text before them.
            for window in (1024, 65536):
                try:
                    return start + _skip_value(text[start : start + window])[1]
                except (ValueError, RecursionError):
                    continue
        self._scan = ElementScanner(text[start] if text[start] in '{"' else "?")
        return self._scan.find_end(text, start + 1)


def _run(pattern: re.Pattern[str], text: str, at: int) -> int:
    match = pattern.match(text, at)
    return match.end() if match else at
