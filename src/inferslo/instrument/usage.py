"""Token counts as servers state them. Chunks are never counted, because one may hold several tokens."""

from inferslo.instrument.documents import Document, as_object
from inferslo.instrument.token_counts import COUNT_FIELDS, listed_count, reconcile

_HOLDERS = frozenset(("usage", "usageMetadata", "timings", "metrics", "details"))
_BARE = frozenset(("prompt_eval_count", "eval_count", "tokens_evaluated", "tokens_predicted"))
_QUEUE = "queue_time_ms"
_MAX_COUNT = 10**9


class Usage:
    def __init__(self) -> None:
        self._numbers: dict[str, float] = {}

    def read(self, event: Document) -> None:
        """Later numbers replace earlier ones, since every protocol gives running totals."""
        if not _BARE.isdisjoint(event):
            self._note(event)
        for key in _HOLDERS.intersection(event):
            self._note(as_object(event[key]))

    def tokens(self, provider: str = "") -> dict[str, float]:
        """Return the request line's token counts, leaving out those that are unknown."""
        numbers = self._numbers
        return reconcile(
            ((field, path, numbers[path]) for path, field in COUNT_FIELDS.items() if path in numbers),
            provider,
        )

    def queue_wait_ms(self) -> float | None:
        return self._numbers.get(_QUEUE)

    def _note(self, holder: Document, prefix: str = "") -> None:
        for key, value in holder.items():
            if type(value) is dict and not prefix:
                self._note(value, f"{key}.")
            elif (path := prefix + key) in COUNT_FIELDS or path == _QUEUE:
                number = listed_count(path, value)
                if type(number) in (int, float) and 0 <= number < _MAX_COUNT:
                    self._numbers[path] = number
