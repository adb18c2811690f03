"""Which attempts make one call, and what that call was for its caller."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from msgspec import Struct

from inferslo.records import FLAGS, LABELS, BlindSpot, Outcome, Request
from inferslo.slo.objective import FAILURES
from inferslo.units import MINUTE

MAX_GAP_SECONDS = 15 * MINUTE
"""Between two attempts of a call. The SDKs and LiteLLM give one attempt 10 minutes by default."""
MAX_ATTEMPTS = 50
"""More are not retries but an id that many requests share, whose failures must not fold into one."""

_SHARED = (*LABELS, *FLAGS, "request_id", "traceparent")


class Origin(Struct, frozen=True, omit_defaults=True):
    """Where a line was read, and what dates it if it has no time: as in `Delivery`."""

    source: str
    written_at: float | None = None
    backlog: bool = False


class Attempt(Struct, omit_defaults=True):
    request: Request
    origin: Origin
    blind_spots: tuple[BlindSpot, ...] = ()
    names_only_failures: bool = False


def ends_call(attempt: Request) -> bool:
    return attempt.outcome is Outcome.OK if attempt.will_retry is None else not attempt.will_retry


def start_of(attempt: Request) -> float | None:
    return None if attempt.ts is None else attempt.ts - (attempt.latency_seconds or 0)


def began_after(attempt: Request, end: float | None) -> bool:
    """Without times, the order of the lines is all that there is to go by."""
    start = start_of(attempt)
    return start is None or end is None or start > end


def far_apart(attempt: Request, end: float | None) -> bool:
    start = start_of(attempt)
    if start is None or end is None or attempt.ts is None:
        return False
    return max(start - end, end - attempt.ts) > MAX_GAP_SECONDS


def split(attempts: Iterable[Attempt]) -> list[list[Attempt]]:
    """Sort the lines of one id into calls, each in order. An id that is used again begins a new call."""
    ordered = list(attempts)
    if all(attempt.request.ts is not None for attempt in ordered):
        ordered.sort(key=lambda attempt: (attempt.request.ts, ends_call(attempt.request)))
    calls: list[list[Attempt]] = []
    ended: Request | None = None
    for attempt in ordered:
        request = attempt.request
        if (
            not calls
            or (ended and began_after(request, ended.ts))
            or far_apart(request, calls[-1][-1].request.ts)
            or len(calls[-1]) >= MAX_ATTEMPTS
        ):
            calls.append([])
            ended = None
        calls[-1].append(attempt)
        ended = ended or (request if ends_call(request) else None)
    return calls


def final_index(attempts: Sequence[Request]) -> int:
    """Return the attempt whose outcome the caller got. Of parallel ones, that is the first to succeed."""
    answered = (row for row, one in enumerate(attempts) if one.outcome is Outcome.OK and ends_call(one))
    return next(answered, len(attempts) - 1)


def merged(attempts: Sequence[Request]) -> Request:
    """Return the call of these attempts, which are in order. Its tokens and cost are the final attempt's."""
    final = attempts[final_index(attempts)]
    call = replace(final, attempts=max(len(attempts), *(one.attempts or 0 for one in attempts)))
    if len(attempts) == 1:
        return call
    failures = [one for one in attempts if one.outcome in FAILURES]
    if failures and final.outcome is Outcome.CANCELLED and not (final.ttft_seconds or final.output_tokens):
        # The caller gave up during the retries, having had nothing but failures.
        call.outcome, call.error_kind = failures[-1].outcome, failures[-1].error_kind
    for name in _SHARED:
        if getattr(call, name) is None and name not in ("model", "provider"):
            known = (value for one in attempts if (value := getattr(one, name)) is not None)
            setattr(call, name, next(known, None))
    if final.latency_seconds is not None:
        starts = [start for one in attempts if (start := start_of(one)) is not None]
        if final.ts is not None and len(starts) == len(attempts):
            whole = final.ts - min(starts)
        else:
            whole = sum(one.latency_seconds or 0 for one in attempts)
        # Rounding takes off the error of subtracting two large floats, so that limits stay inclusive.
        call.latency_seconds = round(whole, 6)
        if final.ttft_seconds is not None:
            call.ttft_seconds = round(final.ttft_seconds + max(whole - final.latency_seconds, 0), 6)
    return call
