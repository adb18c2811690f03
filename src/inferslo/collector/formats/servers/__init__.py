"""The logs of inference servers and proxies."""

from inferslo.collector.formats.base import Format
from inferslo.collector.formats.servers.envoy import Envoy, EnvoyAiGateway
from inferslo.collector.formats.servers.exported_rows import AiPerf, Langfuse, LiteLlmSpend
from inferslo.collector.formats.servers.frameworks import BentoMl, RayServe, TorchServe
from inferslo.collector.formats.servers.json_logs import (
    AzureOpenAi,
    Bedrock,
    Caddy,
    Kong,
    OllamaReplies,
    TraefikJson,
)
from inferslo.collector.formats.servers.litellm import LiteLlm
from inferslo.collector.formats.servers.llama_server import LlamaServer
from inferslo.collector.formats.servers.ollama import Ollama
from inferslo.collector.formats.servers.pattern import Pattern
from inferslo.collector.formats.servers.proxies import Alb, IngressNginx, Nginx, Traefik
from inferslo.collector.formats.servers.ray_json import RayServeJson
from inferslo.collector.formats.servers.sglang import Sglang
from inferslo.collector.formats.servers.tei import Tei
from inferslo.collector.formats.servers.tgi import Tgi
from inferslo.collector.formats.servers.uvicorn import KServe, Uvicorn, Vllm

FORMATS: tuple[type[Format], ...] = (
    *(LiteLlmSpend, LiteLlm, Tgi, Tei, Sglang, Ollama, RayServe, RayServeJson, BentoMl, TorchServe),
    *(Bedrock, AzureOpenAi, OllamaReplies, Langfuse, AiPerf, Kong, Caddy, TraefikJson),
    *(EnvoyAiGateway, Envoy, Traefik, IngressNginx, Nginx, Alb),
    *(LlamaServer, KServe, Vllm, Uvicorn, Pattern),
)
"""Asked in this order, before the generic formats. Of two that tell of one request, the earlier is kept."""
