"""Names the provider behind a URL, and the model where the URL holds it."""

import re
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
_MODEL = re.compile(r"/model/(.+)/(?:converse|invoke)[\w-]*$|/models/([^/:]+):\w+$")


def model_in(path: str) -> str | None:
    """Bedrock, Gemini and Vertex AI take the model in the path, and not in the body."""
    return (found := _MODEL.search(path)) and (found[1] or found[2])


def provider_of(url: Any) -> str:
    domain = ".".join(url.host.split(".")[-2:])
    return _PROVIDERS.get(domain) or str(url.netloc.decode())
