"""Why requests have no price, and what to do about it."""

from inferslo.ledger.pricing.pricer import Why

UNDATED_HARDWARE = "its hardware is paid by the hour, and no hours were observed; log each request's time"

_PHRASES = {
    Why.NO_PROVIDER: "no provider is named; log one, or list the model under cost.prices or cost.hardware",
    Why.NO_HARDWARE: "it is self-hosted; give its hourly price under cost.hardware",
    Why.UNKNOWN_PROVIDER: "the provider is not in the price list; add it to cost.prices or cost.hardware",
    Why.UNKNOWN_MODEL: "the provider has no listed price for this model's tokens; add one to cost.prices",
    Why.NO_TOKENS: "a token count is missing; log input_tokens and output_tokens, or cost_usd",
    Why.UNFINISHED: "it failed or was cancelled before its tokens were counted; log what it had used by then",
}
_OTHERS = "there are too many providers and models without a price to name them all; price those above"


def why_unpriced(word: str) -> str:
    """Explain a reason as the ledger stores it."""
    return next((phrase for why, phrase in _PHRASES.items() if why.name.lower() == word), _OTHERS)
