"""What a reply's events say: whether a token has come, how many there were, and how it ended."""

from collections.abc import Callable

from inferslo.instrument import endings
from inferslo.instrument.documents import Document, as_object
from inferslo.instrument.endings import Ending
from inferslo.instrument.outcomes import classify
from inferslo.instrument.usage import Usage

_GENERATED = (
    "content",
    "reasoning",
    "reasoning_content",
    "thinking",
    "refusal",
    "tool_calls",
    "function_call",
)
_ANTHROPIC_EVENTS = ("message_", "content_block_")
_RESPONSE_ENDS = ("response.completed", "response.incomplete", "response.failed")


class Reply:
    def __init__(self, on_token: Callable[[], None]) -> None:
        self.on_token = on_token
        self.known = False
        """It is in a protocol that marks its end, so a stream without the mark was cut short."""
        self.answered = False
        """The model has stopped. Only usage may follow, so a caller who leaves now has not cancelled."""
        self.over = False
        """Nothing more will come."""
        self.failure: Ending | None = None
        self.errors: tuple[str, ...] = ()
        self._model: object = None
        self._id: object = None
        self._usage = Usage()

    def read(self, event: Document) -> None:
        """Take one event of a stream, or a whole reply."""
        kind = event.get("type")
        if choices := event.get("choices"):
            self._read_choices(choices)
        elif isinstance(kind, str) and kind.startswith("response."):
            event = self._read_responses(kind, event)
        elif isinstance(kind, str) and kind.startswith(_ANTHROPIC_EVENTS):
            event = self._read_anthropic(kind, event)
        elif "done" in event or "stop" in event or "token" in event:
            self._read_native(event)
        if error := event.get("error"):
            self.fail(
                {"type": event.get("error_type"), "message": error} if isinstance(error, str) else error
            )
        elif "error" in (kind, event.get("object")):
            self.fail(event)
        self._usage.read(event)
        if self._id is None and (self.known or "usage" in event):
            self._id = event.get("id")
        self._model = self._model or event.get("model") or event.get("modelVersion")

    def fail(self, error: object) -> None:
        if not self.failure:
            self.failure, self.errors = endings.of_error_in_body(error), endings.error_texts(error)

    def fields(self, provider: str) -> dict[str, object]:
        named = {"request_id": self._id, "model": self._model, "queue_wait_ms": self._usage.queue_wait_ms()}
        return {**named, **self._usage.tokens(provider)}

    def _read_choices(self, choices: object) -> None:
        for choice in map(as_object, choices if isinstance(choices, list) else ()):
            if "delta" not in choice and "finish_reason" not in choice and "text" not in choice:
                continue
            self.known = True
            if choice.get("text") or any(map(as_object(choice.get("delta")).get, _GENERATED)):
                self.on_token()
            if reason := choice.get("finish_reason"):
                self.answered = True
                if reason != "stop" and classify(finish_reason=str(reason)).outcome != "ok":
                    self.fail(choice.get("error"))

    def _read_responses(self, kind: str, event: Document) -> Document:
        self.known = True
        if kind.endswith(".delta") and event.get("delta"):
            self.on_token()
        elif kind == "response.output_item.added" and as_object(event.get("item")).get("name"):
            self.on_token()  # The model chose a tool.
        response = as_object(event.get("response"))
        if kind == "response.failed":
            self.fail(response.get("error"))
        self.over = self.over or kind in _RESPONSE_ENDS
        return response

    def _read_anthropic(self, kind: str, event: Document) -> Document:
        self.known = True
        part = as_object(event.get("delta") or event.get("content_block"))
        if any(map(part.get, ("text", "thinking", "partial_json", "name"))):
            self.on_token()
        self.answered = self.answered or bool(part.get("stop_reason"))
        self.over = self.over or kind == "message_stop"
        if kind != "message_start":
            return event
        # Its output_tokens is a placeholder until message_delta gives the count.
        message = as_object(event.get("message"))
        return {**message, "usage": {**as_object(message.get("usage")), "output_tokens": None}}

    def _read_native(self, event: Document) -> None:
        """Ollama's /api, llama-server's /completion and TGI's /generate_stream."""
        message, token = as_object(event.get("message")), event.get("token")
        if (
            event.get("response")
            or token
            or any(map(event.get, _GENERATED))
            or any(map(message.get, _GENERATED))
        ):
            self.on_token()
        # An application's own events may use these words too, and owe us no end mark.
        self.known = self.known or "tokens_predicted" in event or "generated_text" in event
        self.known = self.known or ("done" in event and "model" in event)
        if event.get("done") is True or event.get("stop") is True or event.get("generated_text") is not None:
            self.answered = True
