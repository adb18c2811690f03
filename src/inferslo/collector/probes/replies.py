"""Understands a reply as it arrives. None of its text is ever put into a message."""

import codecs
import json
from typing import Any

from inferslo.config.probes import Target
from inferslo.instrument.documents import parse
from inferslo.instrument.endings import error_texts
from inferslo.instrument.meanings import BROKEN_STREAM, ERROR, OK, Verdict
from inferslo.instrument.outcomes import classify
from inferslo.instrument.usage import Usage
from inferslo.slo.hung.probes import Result

MAX_BYTES = 4 * 2**20
"""Of a whole reply, or of one event of a stream."""

_SEARCHED_CHARACTERS = 2**20
_UNSEEN_OUTPUT = ("reasoning_content", "reasoning", "thinking", "tool_calls", "partial_json", "refusal")
_API = {"openai": "an OpenAI-compatible", "anthropic": "an Anthropic"}


class FailedError(Exception):
    def __init__(self, result: Result, cause: str, verdict: Verdict = ERROR) -> None:
        super().__init__(cause)
        self.result = result
        self.verdict = verdict


class Reply:
    """A plain reply. `feed` and `finish` raise FailedError."""

    def __init__(self, target: Target) -> None:
        self.begun = False
        """Whether any output has come: a byte, or from a model a token."""
        self.done = False
        """Whether the reply has said that nothing follows."""
        self.usage = Usage()
        self._target = target
        self._text = ""
        self._decoder = codecs.getincrementaldecoder("utf-8-sig")("replace")

    def feed(self, data: bytes) -> None:
        self._say(self._decoder.decode(data))

    def finish(self) -> None:
        expected = self._target.expect
        if expected is not None and expected.casefold() not in self._text.casefold():
            cause = "the reply lacks the expected text; check the model, or `expect`"
            raise FailedError(Result.UNEXPECTED_REPLY, cause)

    def _say(self, text: str) -> None:
        self.begun |= bool(text)
        if self._target.expect is not None and len(self._text) < _SEARCHED_CHARACTERS:
            self._text += text


class ModelReply(Reply):
    """One JSON document, or server-sent events. A server may ignore what was asked for, so either will do."""

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._pending = bytearray()
        self._event = bytearray()
        self._streamed: bool | None = None
        self._understood = self._finished = self._failing = False

    def feed(self, data: bytes) -> None:
        self._pending += data
        if self._streamed is None and (start := self._pending.lstrip(b"\xef\xbb\xbf \t\r\n")):
            self._streamed, self._pending = not start.startswith(b"{"), start
        if self._streamed and b"\n" in data:
            *lines, self._pending = self._pending.split(b"\n")
            for line in lines:
                self._line(line.rstrip(b"\r"))
        if len(self._pending) + len(self._event) > MAX_BYTES:
            raise FailedError(Result.GARBLED, f"the reply is over {MAX_BYTES >> 20} MiB; check the URL")

    def finish(self) -> None:
        if not self._streamed:
            self._document(self._pending)
        elif not self.done:
            try:
                self.feed(b"\n\n")
            except FailedError as error:  # Half an event is a cut, if what came before made sense.
                if error.result is not Result.GARBLED or not self._understood:
                    raise
        if not self._understood:
            raise self._garbled()
        if self._streamed and not (self._finished or self.done):
            raise FailedError(
                Result.CUT_SHORT, "the stream ended before the reply did; see the server's log", BROKEN_STREAM
            )
        super().finish()

    def _line(self, line: bytearray) -> None:
        name, _, value = line.partition(b":")
        if name == b"data":
            self._event += value + b"\n"
        elif name == b"event":
            self._failing |= value.strip() == b"error"
        elif name == b"error":  # No field of the standard, but older llama-servers send it.
            self._event, self._failing = value, True
        elif not line and not self.done:
            event, self._event = self._event.strip(), bytearray()
            if self._failing:
                raise _error_inside(errors_in(bytes(event)))
            if event == b"[DONE]":
                self.done = True
            elif event:
                self._document(event)

    def _document(self, data: bytearray) -> None:
        try:
            document = json.loads(data.decode(errors="replace"))
            if document.get("error") or "error" in (document.get("type"), document.get("object")):
                raise _error_inside(error_texts(document.get("error") or document))
            (self._anthropic if self._target.kind == "anthropic" else self._openai)(document)
        except (ValueError, TypeError, AttributeError, LookupError, RecursionError):
            raise self._garbled() from None

    def _openai(self, document: dict[str, Any]) -> None:
        for choice in (document.get("choices") or [])[:1]:
            self._understood = True
            if (reason := choice.get("finish_reason")) and classify(finish_reason=reason) != OK:
                raise _error_inside(())
            self._finished |= bool(choice.get("finish_reason"))
            self._output(choice.get("delta") or choice.get("message") or choice)
        self.usage.read(document)

    def _anthropic(self, document: dict[str, Any]) -> None:
        kind = document.get("type")
        message = document["message"] if kind == "message_start" else document
        self._understood |= kind in ("message", "message_start")
        self.done |= kind == "message_stop"
        for part in (*(message.get("content") or ()), document.get("content_block"), document.get("delta")):
            self._output(part or {})
        if kind == "message_start":  # Its output_tokens is a placeholder.
            message = {"usage": {**(message.get("usage") or {}), "output_tokens": None}}
        self.usage.read(message)

    def _output(self, part: dict[str, Any]) -> None:
        content = part.get("content") or part.get("text") or ""
        if isinstance(content, list):
            content = "".join(piece.get("text") or "" for piece in content)
        self._say("" + content)
        self.begun |= any(map(part.get, _UNSEEN_OUTPUT))

    def _garbled(self) -> FailedError:
        cause = f"the reply is not that of {_API[self._target.kind]} API; check the URL and `kind`"
        return FailedError(Result.GARBLED, cause)


def errors_in(body: bytes) -> tuple[str, ...]:
    """Return what the body of an error says, whether it is JSON or plain text."""
    document = parse(body)
    return error_texts(
        document.get("error") or document.get("detail") or document or body.decode(errors="replace")
    )


def _error_inside(errors: tuple[str, ...]) -> FailedError:
    verdict = classify("200", *errors, failed=True, caller_waiting=True)
    results = {"overloaded": Result.UNAVAILABLE, "invalid": Result.REJECTED}
    cause = f"it answered 200 and then reported a failure ({verdict.outcome}); see the server's log"
    return FailedError(results.get(verdict.outcome, Result.SERVER_ERROR), cause, verdict)
