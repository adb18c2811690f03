"""Lowers the most tokens that a request asks for, in the field that its protocol has for that."""

from inferslo.instrument.documents import Document, as_object

# Anthropic refuses a smaller thinking budget, and OpenAI's Responses API a smaller limit.
_MIN_THINKING, _MIN_RESPONSE = 1024, 16
# Their reasoning models refuse max_tokens, which is the only name that Ollama reads.
_OPENAI_ITSELF = ("openai", "azure")
_OPENAI_FIELDS = ("max_tokens", "max_completion_tokens", "n_predict")


def cap_output(body: Document, path: str, provider: str, cap: int) -> Document:
    """Return the members to lay over the body: none if it asks for no more, or its protocol is unknown."""
    if path.endswith(("/completions", "/completion")):
        return _completions(body, path, provider, cap)
    if path.endswith("/responses"):
        return _lowered(body, "max_output_tokens", max(cap, _MIN_RESPONSE))
    if path.endswith("/v1/messages"):
        return _messages(body, cap)
    if path.endswith(("/api/chat", "/api/generate")):
        options = as_object(body.get("options"))
        # To Ollama, 0 is no limit as well.
        lowered = _lowered({"num_predict": options.get("num_predict") or None}, "num_predict", cap)
        return lowered and {"options": options | lowered}
    return {}


def _completions(body: Document, path: str, provider: str, cap: int) -> Document:
    names = [name for name in _OPENAI_FIELDS if body.get(name) is not None]
    if not names and provider in _OPENAI_ITSELF:
        # Their plain completions stop at 16 tokens unless told otherwise, so a cap would raise that.
        names = ["max_completion_tokens"] if path.endswith("/chat/completions") else []
    elif not names:
        names = ["n_predict" if path.endswith("/completion") else "max_tokens"]
    changes = {name: cap for name in names if _lowered(body, name, cap)}
    # vLLM refuses a request whose least is above its most.
    return changes | _lowered(body, "min_tokens", cap) if changes and body.get("min_tokens") else changes


def _messages(body: Document, cap: int) -> Document:
    thinking = as_object(body.get("thinking"))
    if not isinstance(budget := thinking.get("budget_tokens"), int):
        return _lowered(body, "max_tokens", cap)
    # The budget is part of max_tokens, and must leave room for an answer. Switching thinking off instead
    # could break a conversation that is in the middle of a tool call.
    budget = min(budget, max(_MIN_THINKING, cap // 2))
    lowered = _lowered(body, "max_tokens", max(cap, budget + min(cap, _MIN_THINKING)))
    return lowered and lowered | {"thinking": thinking | {"budget_tokens": budget}}


def _lowered(body: Document, name: str, cap: int) -> Document:
    """A negative number means no limit. What is not a number is left for the server to judge."""
    asked = body.get(name)
    unlimited = asked is None or (isinstance(asked, int | float) and not 0 <= asked <= cap)
    return {name: cap} if unlimited else {}
