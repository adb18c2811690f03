"""Cuts a response's bytes into events, as its media type says."""

from collections.abc import Mapping

from inferslo.instrument.documents import MAX_BYTES, Excerpt, parse, parse_ends
from inferslo.instrument.reply import Reply

_EVENT_TYPES = ("text/event-stream", "application/x-ndjson", "application/jsonl")
_KEEP_ALIVE = (b"ping", b"keepalive", b"keep-alive", b"heartbeat")


class Whole:
    """One JSON object, read at its end."""

    streamed = False

    def __init__(self, reply: Reply) -> None:
        self._reply = reply
        self._excerpt = Excerpt()

    def feed(self, data: bytes) -> None:
        self._excerpt.add(data)

    def finish(self) -> None:
        self._reply.read(self._excerpt.document())


class Refusal(Whole):
    """The body of an HTTP error, which may be JSON of any shape or plain text."""

    def finish(self) -> None:
        event = self._excerpt.document()
        text = self._excerpt.head[:2000].decode(errors="replace")
        # Only the message is read, since the rest of a JSON error may echo the prompt.
        whole = event if text.lstrip().startswith("{") else text
        self._reply.fail(event.get("error") or event.get("detail") or whole)


class PlainText:
    """An application's own stream of bare tokens."""

    streamed = True

    def __init__(self, reply: Reply) -> None:
        self._reply = reply

    def feed(self, data: bytes) -> None:
        if data:
            self._reply.on_token()

    def finish(self) -> None:
        pass


class Events:
    """Server-sent events or JSON lines, an event a line."""

    streamed = True

    def __init__(self, reply: Reply) -> None:
        self._reply = reply
        self._unfinished: Excerpt | None = None
        self._name = b""

    def feed(self, data: bytes) -> None:
        for piece in data.splitlines(keepends=True):
            if piece == b"\n" and self._unfinished is None:
                continue
            ended = piece[-1] in b"\r\n"
            if ended and self._unfinished is None and len(piece) <= MAX_BYTES:
                self._read(piece)
                continue
            self._unfinished = self._unfinished or Excerpt()
            self._unfinished.add(piece)
            if ended:
                self.finish()

    def finish(self) -> None:
        line, self._unfinished = self._unfinished, None
        if line:
            self._read(bytes(line.head), line.tail)

    def _read(self, line: bytes, tail: bytes = b"") -> None:
        """`tail` is the end of a line too long to keep, of which `line` is the start."""
        field, _, value = (b"data", b"", line) if line.startswith(b"{") else line.partition(b":")
        value, reply = value.strip(), self._reply
        if field == b"event":
            self._name = value
        elif field in (b"data", b"error"):
            name, self._name = self._name, b""
            is_object = value.startswith(b"{")
            event = (parse_ends(value, tail) if tail else parse(value)) if is_object else {}
            if b"error" in (field, name):
                reply.fail(event.get("error") or event or value.decode(errors="replace"))
            elif is_object:
                reply.read(event)
            elif value == b"[DONE]":
                reply.over = True
            elif value and name not in _KEEP_ALIVE and value not in _KEEP_ALIVE:
                reply.on_token()


Body = Whole | PlainText | Events


def body_for(code: int, headers: Mapping[str, str], reply: Reply) -> Body:
    media_type = headers.get("content-type", "").lower()
    if code >= 400:
        return Refusal(reply)
    if media_type.startswith(_EVENT_TYPES):
        return Events(reply)
    if media_type.startswith("text/plain") and "content-length" not in headers:
        return PlainText(reply)
    return Whole(reply)
