"""Names the provider behind a URL."""

from typing import Any

_PROVIDERS = {
    "openai.com": "openai",
    "anthropic.com": "anthropic",
    "azure.com": "azure",
    "googleapis.com": "google",
    "groq.com": "groq",
    "mistral.ai": "mistral",
    "deepseek.com": "deepseek",
    "together.xyz": "together",
    "fireworks.ai": "fireworks",
    "openrouter.ai": "openrouter",
}


def provider_of(url: Any) -> str:
    domain = ".".join(url.host.split(".")[-2:])
    return _PROVIDERS.get(domain) or str(url.netloc.decode())
