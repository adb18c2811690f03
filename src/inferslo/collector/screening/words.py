"""The words by which a line's message, level or keys show what it is about."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import takewhile

_HUMPS = re.compile(r"(?<=[a-z0-9])(?=[A-Z])")
_WORD = re.compile(r"[a-z0-9]+")
_LONGEST = 80


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_OTHER_WORK = word_set(
    "db database sql postgres postgresql mysql sqlite mongo mongodb orm cache redis memcached vector "
    "vectorstore heartbeat gc cron migration startup warmup shutdown checkpoint"
)
_STEPS = word_set(
    "upstream outgoing outbound downstream external webhook tool retry retrying chain retriever parser"
)
_CALLS = word_set(
    "request req response inference completion completions generation generate generated chat prediction "
    "predict embedding embeddings llm served serve handled answered reply access http post"
)
_ENDINGS = word_set("done ok success succeeded complete completed finished")
_FAILURES = word_set("failed failure error exception timeout timed")
_UNFINISHED = word_set(
    "running pending queued start started starting inprogress processing waiting scheduled received "
    "accepted submitted streaming retrying loading idle active healthy ready alive up hit miss"
)
_ERROR_LEVELS = word_set("error err eror fatal critical crit panic alert emerg emergency 50 60")
"""Pino and Bunyan number their levels. Python's 50 is critical."""
_CALLEES = word_set("api openai anthropic bedrock gemini provider model asgi unhandled uncaught")
KNOWN = _OTHER_WORK | _STEPS | _CALLS | _ENDINGS | _FAILURES | _UNFINISHED | _CALLEES | {"load", "loaded"}


def words_of(text: str) -> Sequence[str]:
    """Return the first words of a message or a key: `cacheHit.ms` has cache, hit and ms."""
    return _words(text[:_LONGEST])


@lru_cache(maxsize=1024)
def _words(text: str) -> tuple[str, ...]:
    return tuple(_WORD.findall(_HUMPS.sub(" ", text).lower()))


def names_other_work(message: str) -> bool:
    """Say whether it starts like "db query" or "model loaded", and speaks of no call to a model."""
    words = words_of(message)
    first = set(words[:2])
    loading = "model" in first and not first.isdisjoint(("load", "loaded", "loading"))
    return (loading or not _OTHER_WORK.isdisjoint(first)) and _CALLS.isdisjoint(words)


def names_a_step(message: str) -> bool:
    """Say whether it names other work, or a step that the service takes towards its answer."""
    return names_other_work(message) or not _STEPS.isdisjoint(words_of(message)[:2])


def names_a_request(message: str) -> bool:
    words = words_of(message)
    return not _CALLS.isdisjoint(words) or (bool(words) and _ENDINGS.issuperset(words))


def names_a_failed_request(message: str) -> bool:
    words = words_of(message)[:3]
    return not (_CALLS.isdisjoint(words) or _FAILURES.isdisjoint(words) or names_a_step(message))


def may_name_a_failed_request(message: str) -> bool:
    """Say whether it is like "OpenAI API error" or "failed to process the request"."""
    about_a_call = not (_CALLS | _CALLEES).isdisjoint(words_of(message))
    return about_a_call and names_a_failure(message) and not names_a_step(message)


def names_a_failure(message: str) -> bool:
    return not _FAILURES.isdisjoint(words_of(message))


def says_its_request_failed(message: str) -> bool:
    """Say whether it is like "completion failed", and promises no further attempt."""
    if "ailed" not in message[:_LONGEST]:
        return False
    words = words_of(message)
    return "failed" in words[:3] and names_a_failed_request(message) and _STEPS.isdisjoint(words)


def start_of_failure(label: str) -> str:
    """Return a pattern that also fits the messages of other failures of the same thing."""
    first, *rest = label.rstrip("*").split(" ")
    known = list(takewhile(lambda word: word.lower() in _CALLS or word.lower() in _FAILURES, rest))
    return label if known == rest else " ".join([first, *known]) + "*"


def is_unfinished(status: str) -> bool:
    """Say whether a status tells how something is going, and not how a request ended."""
    return "".join(words_of(status)) in _UNFINISHED


def is_error_level(level: str) -> bool:
    return level.lower() in _ERROR_LEVELS
