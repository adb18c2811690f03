"""One request, from its start to its line."""

import time
from collections.abc import Mapping
from typing import Self, SupportsFloat, Unpack

from inferslo.instrument import endings
from inferslo.instrument.destinations import Target
from inferslo.instrument.endings import Ending
from inferslo.instrument.labels import Labels, checked, from_environment, in_force
from inferslo.instrument.line import current_traceparent, format_line
from inferslo.instrument.outbox import Outbox, outbox_for
from inferslo.instrument.retries import Attempt
from inferslo.instrument.safety import guarded


class Measurement:
    """Its attributes are the request line's fields. Those that are set win over what is observed.

    Get one from `measure()` or the middleware: the constructor is not public.
    """

    request_id: str | None = None
    route: str | None = None
    model: str | None = None
    provider: str | None = None
    tenant: str | None = None
    priority: str | int | None = None
    input_tokens: SupportsFloat | None = None
    cached_input_tokens: SupportsFloat | None = None
    cache_write_tokens: SupportsFloat | None = None
    cache_write_1h_tokens: SupportsFloat | None = None
    output_tokens: SupportsFloat | None = None
    cost_usd: SupportsFloat | None = None
    cold_start: bool | None = None
    degraded: bool | None = None
    traceparent: str | None = None
    status: str | int | None = None

    def __init__(self, outbox: Outbox | None, labels: Mapping[str, object]) -> None:
        vars(self).update(labels)
        self._outbox = outbox
        self._observed: dict[str, object] = {}
        self._begin()

    def dequeued(self) -> None:
        """Say that work begins now: the time so far was queue wait."""
        self._observed.setdefault("queue_wait_ms", self._since_start_ms(time.perf_counter()))

    def first_token(self) -> None:
        """Say that a token is ready. Only the first call counts, so it may be called for each."""
        if "ttft_ms" not in self._observed:
            self._observed.update(ttft_ms=self._since_start_ms(time.perf_counter()), stream=True)

    def __enter__(self) -> Self:
        self._begin()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        ending = endings.OK if error is None else _ending_of(error)
        self._write(ending or Ending("error"), time.perf_counter(), {})

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.__exit__(kind, error, traceback)

    def _begin(self) -> None:
        self._observed = {"traceparent": _active_span()}
        self._started = time.perf_counter()

    def _since_start_ms(self, moment: float) -> float:
        return (moment - self._started) * 1000

    @guarded
    def _write(
        self,
        ending: Ending,
        ended: float,
        seen: Mapping[str, object],
        attempt: Attempt | None = None,
        hold_seconds: float | None = None,
    ) -> None:
        """`ended` is a reading of perf_counter. `seen` is what the HTTP exchange showed."""
        values: dict[str, object] = {"latency_ms": self._since_start_ms(ended), **ending._asdict()}
        for source in (self._observed, seen, vars(self)):
            values |= {name: value for name, value in source.items() if value is not None}
        if self.status is not None:  # The application's word is final, and an error would overrule its `ok`.
            values |= {"error": None, "error_kind": None}
        ended_unix = time.time() - (time.perf_counter() - ended)

        def line(will_retry: bool | None) -> bytes:
            return format_line(ended_unix, values | attempt.fields(will_retry) if attempt else values)

        if self._outbox and attempt and hold_seconds:
            attempt.release = self._outbox.hold(line, hold_seconds)
        elif self._outbox:
            self._outbox.put(line(False))


_active_span = guarded(current_traceparent)
_ending_of = guarded(endings.of_exception)
_outbox_for = guarded(outbox_for)


def measure(*, destination: Target = None, **labels: Unpack[Labels]) -> Measurement:
    """Return a context manager, for `with` or `async with`, that writes one line for its block.

    An exception decides the outcome, and passes on unchanged.
    """
    return Measurement(_outbox_for(destination), {**from_environment(), **in_force(), **checked(labels)})
