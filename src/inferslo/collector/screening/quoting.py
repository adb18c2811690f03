"""What a hint may repeat of a line's message, which can hold a prompt, an error's text or a secret."""

import re

from inferslo.collector.screening.words import KNOWN, word_set

_INITIALS = 3
"""So many letters of an unknown word tell one message from another, and give nothing away."""
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_QUOTABLE = KNOWN | word_set(
    "a an the to for from in of on with while during by no not get set put open ai call called calling "
    "query lookup search fetch fetched retrieval retrieve retrieved rerank reranked embed embedded index "
    "indexed built build render rendered template summary summarised summarized written write read sent "
    "send saved save stored store upload download parse parsed process processed task job worker batch "
    "step span trace event log message stream token tokens usage auth check health moderation guardrail "
    "email mail queue file image audio document user session client server service app application "
    "agent unary grpc rpc end ended executed execute took duration latency time stats metrics incoming"
)


def known_start(text: str) -> str:
    """Return the text up to the end of its leading words that are in our own vocabulary."""
    end = 0
    for word in _WORD.finditer(text[:80]):
        if word[0].lower() not in _QUOTABLE or text[end : word.start()] not in ("", " ", "_", ".", "-"):
            break
        end = word.end()
    return text[:end]


def quotable(label: str, *, is_free_text: bool) -> str:
    """Return a pattern that fits the label. The one-word value of a key such as `type` stays whole."""
    text = label.rstrip("*")
    known = known_start(text)
    if known == text or not (is_free_text or " " in text or text != label):
        return label
    unknown = _WORD.search(text, len(known))
    return text[: unknown.start() + min(_INITIALS, len(unknown[0])) if unknown else len(known)] + "*"
