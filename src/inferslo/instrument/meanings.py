"""What each status code, word, phrase and flag means on its own. `outcomes.classify` weighs them."""

import re
from functools import cache
from typing import NamedTuple


class Verdict(NamedTuple):
    outcome: str
    """ok, timeout, oom, overloaded, error, cancelled or invalid."""
    error_kind: str = ""
    """One of ERROR_KINDS, or empty when nothing more is known than the outcome."""


FAILURES = ("timeout", "oom", "overloaded", "error")
ERROR_KINDS = (
    *("connection_refused", "connection_reset", "dns", "tls", "no_route", "no_upstream"),
    *("upstream_auth", "upstream_not_found", "engine_crash", "broken_stream"),
    *("rate_limited", "queue_full", "abandoned"),
    *("auth", "not_found", "too_long"),
)

OK, ERROR, TIMEOUT, OOM = Verdict("ok"), Verdict("error"), Verdict("timeout"), Verdict("oom")
OVERLOADED, CANCELLED, INVALID = Verdict("overloaded"), Verdict("cancelled"), Verdict("invalid")
CRASH, BROKEN_STREAM = Verdict("error", "engine_crash"), Verdict("error", "broken_stream")
NO_ROUTE = Verdict("error", "no_route")
_REFUSED, _RESET = Verdict("error", "connection_refused"), Verdict("error", "connection_reset")
_RATE_LIMITED, _QUEUE_FULL = Verdict("overloaded", "rate_limited"), Verdict("overloaded", "queue_full")
_AUTH, _NOT_FOUND = Verdict("invalid", "auth"), Verdict("invalid", "not_found")
_TOO_LONG = Verdict("invalid", "too_long")


def _by_word(words: dict[Verdict, str]) -> dict[str, Verdict]:
    return {word: verdict for verdict, listed in words.items() for word in listed.split()}


CODES = _by_word(
    {
        OK: "1xx 2xx 3xx",
        INVALID: "4xx",
        _AUTH: "401 402 403",
        _NOT_FOUND: "404",
        _TOO_LONG: "413",
        TIMEOUT: "408 504 524",  # 524 is Cloudflare's.
        _RATE_LIMITED: "429",
        OVERLOADED: "503 529",  # 529 is Anthropic's.
        CANCELLED: "460 499",  # An AWS load balancer's and nginx's.
        ERROR: "5xx 424",  # TGI reports a failed generation as 424.
    }
)

VAGUE_WORDS = frozenset(("error", "err", "errored", "fail", "failed", "failure", "false", "exception"))
"""These say that a request did not succeed, and leave the reason to the rest of its line."""

WORDS = _by_word(
    {
        OK: "ok okay success successful succeed succeeded complete completed done finished "
        "true stop length toolcalls endturn maxtokens",
        ERROR: f"{' '.join(VAGUE_WORDS)} internal servererror",
        CRASH: "crash crashed",
        OVERLOADED: "unavailable busy shed",
        CANCELLED: "abort aborted disconnect disconnected",
        INVALID: "invalid clienterror validation validationexception unprocessableentityerror",
        _AUTH: "unauthorized unauthenticated forbidden permissiondenied permissiondeniederror "
        "authenticationerror accessdeniedexception",
        _NOT_FOUND: "notfound notfounderror modelnotfound resourcenotfoundexception",
    }
)
"""In lower case, without punctuation."""

GRPC_CODES = {
    spelling: code
    for number, (name, code) in enumerate(
        {
            "ok": "200",
            "cancelled": "499",
            "unknown": "500",
            "invalidargument": "400",
            "deadlineexceeded": "504",
            "notfound": "404",
            "alreadyexists": "409",
            "permissiondenied": "403",
            "resourceexhausted": "429",
            "failedprecondition": "400",
            "aborted": "500",
            "outofrange": "400",
            "unimplemented": "501",
            "internal": "500",
            "unavailable": "503",
            "dataloss": "500",
            "unauthenticated": "401",
        }.items()
    )
    for spelling in (str(number), name)
} | {"canceled": "499"}
"""Each gRPC status, by number and by name, and the HTTP code that means the same."""

ENVOY_FLAGS = _by_word(
    {
        TIMEOUT: "UT SI DT UMSDR",
        _QUEUE_FULL: "UO",
        _RATE_LIMITED: "RL",
        OVERLOADED: "OM DO UDO",
        Verdict("error", "no_upstream"): "UH NC",
        _REFUSED: "UF",
        _RESET: "UC UR UPE LR",
        Verdict("error", "dns"): "DF",
        NO_ROUTE: "NR",
        ERROR: "URX",
        CANCELLED: "DC DR",
    }
)
"""The first of these that a request has decides."""

FINISH_REASONS = _by_word({ERROR: "error", TIMEOUT: "timeout", CANCELLED: "abort aborted cancelled canceled"})

GPU_OUT_OF_MEMORY = "(?:cuda|hip|gpu|xpu|mps backend) out of memory|outofmemoryerror"
ENGINE_CRASH = (
    "engine (?:is )?dead|engine crash|engine core|engine loop|cuda error|nccl error|device side assert"
    "|segmentation fault|runner (?:process )?(?:has )?(?:terminated|unexpectedly stopped)"
)

# The first that fits decides, so the service's faults come before the caller's.
_PHRASES = (
    (
        OOM,
        "out of memory|(?<![a-z])(?:cuda |gpu )?oom(?: kill(?:ed)?| error)?(?![a-z])|alloc failed"
        "|memoryerror|failed to allocate|requires more system memory",
    ),
    (TIMEOUT, "time[ds]? out(?!put)|deadline exceeded"),
    (_RATE_LIMITED, "rate limit|too many requests|throttl|resource exhausted"),
    (_QUEUE_FULL, "queue (?:is )?full|queue overflow|pending requests exceeded"),
    (OVERLOADED, "overload|unavailable|(?:at|over) capacity"),
    (CRASH, ENGINE_CRASH),
    (CANCELLED, "client (?:has )?(?:went away|gone|disconnect|closed|abort)"),
    (Verdict("error", "dns"), "name or service not known|name resolution|no such host|getaddrinfo"),
    (Verdict("error", "tls"), "ssl error|ssl:|certificate verify|tls handshake|x509:"),
    (
        _REFUSED,
        "conn(?:ection)? refused|connect error|connection attempts failed|(?:cannot|failed to) connect",
    ),
    (
        _RESET,
        "conn(?:ection)? reset|connection (?:closed|aborted)|server disconnected|remote protocol error"
        "|(?<![a-z])read error|socket hang up",
    ),
    (Verdict("error", "no_upstream"), "no healthy (?:upstream|deployment)|no live upstreams"),
    (BROKEN_STREAM, "cut short|incomplete (?:chunked )?read|unexpected eof"),
    (ERROR, "internal (?:server )?error|bad gateway"),
    (CANCELLED, "cancel"),
    (
        _TOO_LONG,
        "(?:prompt|input|context) (?:is )?too (?:long|large)|maximum context length"
        "|context (?:length|window|size) exceeded|exceed(?:s the available)? context (?:size|window)",
    ),
    # A bare "validation error" is no proof: an engine that dies can raise one about its own reply.
    (
        INVALID,
        "(?:invalid|bad) request|invalid (?:argument|prompt)"
        "|(?:input|request) validation|^validation[_]error",
    ),
)


def says(phrases: str, text: str) -> bool:
    """Say whether a text in lower case holds a phrase, with spaces, `_`, `-` or nothing between its words."""
    return _compiled(phrases).search(text) is not None


def of_phrase(text: str) -> Verdict | None:
    """Return the failure that a message in lower case describes, if it is a known one."""
    return next((verdict for verdict, phrases in _PHRASES if says(phrases, text)), None)


@cache
def _compiled(phrases: str) -> re.Pattern[str]:
    return re.compile(phrases.replace(" ", "[ _-]?"))
