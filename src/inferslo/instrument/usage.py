"""Token counts as servers state them. Chunks are never counted, because one may hold several tokens."""

from inferslo.instrument.documents import Document, as_object

_HOLDERS = frozenset(("usage", "timings", "metrics", "details"))
_BARE = frozenset(("prompt_eval_count", "eval_count", "tokens_evaluated", "tokens_predicted"))

# In order of preference. Each way of stating the input lists the counts that it leaves out.
_INPUT = {
    "prompt_tokens": (),
    "input_tokens": ("cache_read_input_tokens", "cache_creation_input_tokens"),
    "prompt_n": ("cache_n",),
    "prompt_eval_count": (),
    "tokens_evaluated": (),
}
_CACHED = ("cached_tokens", "cache_read_input_tokens", "cache_n")
_OUTPUT = (
    "completion_tokens",
    "output_tokens",
    "predicted_n",
    "eval_count",
    "tokens_predicted",
    "generated_tokens",
)
_QUEUE = ("queue_time_ms",)
_NAMES = frozenset((*_INPUT, *_INPUT["input_tokens"], *_CACHED, *_OUTPUT, *_QUEUE))


class Usage:
    def __init__(self) -> None:
        self._numbers: dict[str, float] = {}

    def read(self, event: Document) -> None:
        """Later numbers replace earlier ones, since every protocol gives running totals."""
        if not _BARE.isdisjoint(event):
            self._note(event)
        for key in _HOLDERS.intersection(event):
            if holder := as_object(event[key]):
                self._note(holder)
                self._note(
                    as_object(holder.get("prompt_tokens_details") or holder.get("input_tokens_details"))
                )

    def fields(self) -> dict[str, object]:
        numbers = self._numbers
        inputs = (
            numbers[name] + sum(numbers.get(part, 0) for part in left_out)
            for name, left_out in _INPUT.items()
            if name in numbers
        )
        return {
            "input_tokens": next(inputs, None),
            "cached_input_tokens": self._first(_CACHED),
            "output_tokens": self._first(_OUTPUT),
            "queue_wait_ms": self._first(_QUEUE),
        }

    def _note(self, holder: Document) -> None:
        for name in _NAMES.intersection(holder):
            if type(holder[name]) in (int, float):
                self._numbers[name] = holder[name]

    def _first(self, names: tuple[str, ...]) -> float | None:
        return next((self._numbers[name] for name in names if name in self._numbers), None)
