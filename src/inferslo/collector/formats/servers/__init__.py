"""The logs of inference servers and proxies, one module each."""

from inferslo.collector.formats.base import Format
from inferslo.collector.formats.servers.envoy import Envoy
from inferslo.collector.formats.servers.envoy_ai_gateway import EnvoyAiGateway
from inferslo.collector.formats.servers.litellm import LiteLlm
from inferslo.collector.formats.servers.llama_server import LlamaServer
from inferslo.collector.formats.servers.nginx import IngressNginx, Nginx
from inferslo.collector.formats.servers.ollama import Ollama
from inferslo.collector.formats.servers.pattern import Pattern
from inferslo.collector.formats.servers.sglang import Sglang
from inferslo.collector.formats.servers.tgi import Tgi
from inferslo.collector.formats.servers.torchserve import TorchServe
from inferslo.collector.formats.servers.uvicorn import Uvicorn, Vllm

FORMATS: tuple[type[Format], ...] = (
    *(Tgi, Sglang, Ollama, LlamaServer, TorchServe, Vllm, Uvicorn),
    *(LiteLlm, EnvoyAiGateway, Envoy, IngressNginx, Nginx, Pattern),
)
"""Asked in this order, before the generic formats."""
