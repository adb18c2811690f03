"""Vendors' list prices, from genai-prices. Nothing is read until a request names a provider."""

import re
from functools import cache, lru_cache
from typing import Any

from msgspec import Struct

from inferslo.cost.listings import Index, Names, tariff_of, with_dashed_date
from inferslo.cost.price import Price, Tariff
from inferslo.ledger.pricing import library

_SPELLINGS = (
    # OpenTelemetry's, LiteLLM's, Envoy's backends and host names that the library would miss or mistake.
    (r"azure|^az\.ai", "azure"),
    (r"^aws\b", "aws"),
    (r"^gcp\b|^vertex", "google"),
    (r"^x[._]ai$|^api\.x\.ai", "x-ai"),
    (r"^(api\.)?(fireworks|together|perplexity|deepseek|groq|novita|openrouter|mistral)(?![a-z])", r"\2"),
    (r"^codestral$", "mistral"),
)
_SELF_HOSTED = re.compile(
    r"vllm|ollama|llama.?(cpp|file|server)|sglang|^tgi$|triton|lm.?studio|local|self.?hosted|sagemaker"
    r"|openai.?(like|compat)|custom.?openai"
)
_GATEWAYS = ("litellm", "litellm_proxy")
_PREFIX = re.compile(
    # Not `google/`, `meta-llama/` and the like: those are open weights, under their publisher's name.
    r"(openai(?!/gpt-oss)|anthropic|azure|azure_ai|bedrock|vertex_ai|gemini|groq|openrouter|together_ai"
    r"|fireworks_ai|xai|mistral|deepseek|perplexity|cerebras)/"
)


class _Vendor(Struct, frozen=True):
    id: str
    names: Names
    model_names: Names
    resells: tuple[str, ...]


def list_price(model: str, provider: str | None, at: float) -> Price | None:
    """Return an API's price at a moment. With no provider, that of the vendor who is known for the model.

    Requests are never costed this way: a self-hosted `mistral-7b` would get Mistral's price.
    """
    name = model.strip().lower()
    vendor = vendor_of(provider or "", name)
    if vendor is None and not provider:
        vendors, _, by_model = _vendors()
        # The library knows OpenAI's chat models by their names, but not its embeddings.
        vendor = "openai" if (at_index := by_model.find(name)) is None else list(vendors)[at_index]
    tariff = vendor and tariff_for(vendor, name)
    return tariff.at(at) if tariff else None


def vendor_of(provider: str, model: str) -> str | None:
    """Return the library's name for the provider, or for the one in a name such as `openai/gpt-4o`."""
    provider = provider.strip().lower()
    if not provider or provider in _GATEWAYS:
        prefix = _PREFIX.match(model.lower())
        provider = prefix[1] if prefix else ""
    return _vendor_id(provider) if provider else None


def is_self_hosted(provider: str) -> bool:
    """Say whether a provider's name is that of a server which people run themselves."""
    return _SELF_HOSTED.search(provider.lower()) is not None


def known_vendors() -> list[str]:
    return list(_vendors()[0])


@lru_cache(maxsize=4096)
def tariff_for(vendor: str, model: str) -> Tariff | None:
    """Find a model as the library does, and failing that without the provider in front of its name."""
    name = model.strip().lower()
    prefix, _, rest = name.partition("/")
    spellings = [name, with_dashed_date(name)]
    if rest and (prefix == "models" or _PREFIX.match(name) or _vendor_id(prefix) == vendor):
        spellings += [rest, with_dashed_date(rest)]
    for spelling in dict.fromkeys(spellings):
        for seller in (vendor, *_vendors()[0][vendor].resells):
            index, tariffs = _models(seller)
            if (found := index.find(spelling)) is not None:
                return tariffs[found]
    return None


@lru_cache(maxsize=1024)
def _vendor_id(provider: str) -> str | None:
    if is_self_hosted(provider):
        return None
    vendors, by_name, _ = _vendors()
    if provider in vendors:
        return provider
    for pattern, vendor in _SPELLINGS:
        if (found := re.search(pattern, provider)) and found.expand(vendor) in vendors:
            return found.expand(vendor)
    return None if (at := by_name.find(provider)) is None else list(vendors)[at]


@cache
def _vendors() -> tuple[dict[str, _Vendor], Index, Index]:
    def convert(entry: Any) -> _Vendor:
        names, models = (Names.of(getattr(entry, key, None)) for key in ("provider_match", "model_match"))
        return _Vendor(entry.id, names, models, tuple(getattr(entry, "fallback_model_providers", None) or ()))

    vendors = library.providers(convert)
    by_name, by_model = Index([v.names for v in vendors]), Index([v.model_names for v in vendors])
    return {vendor.id: vendor for vendor in vendors}, by_name, by_model


@cache
def _models(vendor: str) -> tuple[Index, list[Tariff | None]]:
    listed = library.models(vendor, lambda model: (Names.of(model.match), tariff_of(vendor, model)))
    return Index([names for names, _ in listed]), [tariff for _, tariff in listed]
